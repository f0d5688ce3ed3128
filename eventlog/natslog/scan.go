package natslog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	fastjson "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/eventlog"
)

// A page ends at either of these. The server holds back writes while it reads one.
const (
	pageMessages = 512
	pageBytes    = 1 << 20
)

// item is a message of the log, with its commit once that is decoded.
type item struct {
	message
	decoded bool
	commit  eventlog.Commit
	err     error
}

func (it *item) decode() (eventlog.Commit, error) {
	if it.decoded {
		return it.commit, it.err
	}
	it.decoded = true
	session, position := lastToken(it.subject), eventlog.Position(it.seq)
	commit, err := eventlog.Decode(it.data)
	if err == nil && commit.Session != session {
		err = fmt.Errorf("the commit of session %q is stored under the subject %q", commit.Session, it.subject)
	}
	if err != nil {
		it.err = &eventlog.CorruptError{Position: position, Session: session, Cause: err}
	} else {
		it.commit, it.commit.Position = commit, position
	}
	return it.commit, it.err
}

type page struct {
	items []item
	err   error
}

// scan yields the messages of a subject filter past a sequence, at least until
// it has passed through. While its caller works on one page it fetches the next,
// and with eager decodes it too.
func (l *Log) scan(ctx context.Context, filter string, after, through uint64, eager bool) iter.Seq2[*item, error] {
	return func(yield func(*item, error) bool) {
		if after >= through {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		var fetching sync.WaitGroup
		defer fetching.Wait()
		defer cancel()

		current := l.page(ctx, filter, after, eager)
		for current.err == nil {
			var next page
			last := current.items[len(current.items)-1].seq
			if last < through {
				fetching.Go(func() { next = l.page(ctx, filter, last, eager) })
			}
			for i := range current.items {
				if !yield(&current.items[i], nil) {
					return
				}
			}
			if last >= through {
				return
			}
			fetching.Wait()
			current = next
		}
		yield(nil, current.err)
	}
}

// page returns one or more messages past a sequence, where one is known to be.
func (l *Log) page(ctx context.Context, filter string, after uint64, eager bool) page {
	c, request := l.client.begin(ctx), getRequest{Seq: after + 1, NextFor: filter}
	if items := c.fetch(l.names.logStream, request, eager); len(items) > 0 {
		return page{items: items}
	}
	// The replica that answered is behind, or none did.
	m, err := l.expect(c, request, request.Seq)
	if errors.Is(err, errMissing) {
		err = &eventlog.CorruptError{Position: eventlog.Position(request.Seq), Session: lastToken(filter), Cause: err}
	}
	return page{items: []item{{message: m}}, err: err}
}

// fetch makes one attempt at a batched direct get. Whatever arrives in order is
// good, so it has no error: a failure is a short page or an empty one.
func (c *call) fetch(stream string, request getRequest, eager bool) (items []item) {
	select {
	case c.fetches <- struct{}{}:
		defer func() { <-c.fetches }()
	case <-c.ctx.Done():
		return nil
	}
	request.Batch, request.MaxBytes = pageMessages, pageBytes
	body, err := fastjson.Marshal(request)
	if err != nil || c.stopped() != nil {
		return nil
	}
	var last uint64
	_ = c.exchange(&nats.Msg{Subject: c.api + "DIRECT.GET." + stream, Data: body}, pageMessages+1, func(reply *nats.Msg) bool {
		m := delivered(reply)
		// Each reply names the one before it, which shows if that was dropped.
		if m.seq < request.Seq || number(reply.Header, jetstream.LastSequenceHeader) != last {
			return false
		}
		if items == nil {
			items = make([]item, 0, min(number(reply.Header, "Nats-Num-Pending")+1, pageMessages))
		}
		items, last = append(items, item{message: m}), m.seq
		if eager {
			_, _ = items[len(items)-1].decode() // the item keeps the result
		}
		return true
	})
	return items
}
