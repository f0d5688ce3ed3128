package natslog

import (
	"context"
	"fmt"
	"iter"
	"slices"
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

// directTries bounds how often a direct get is sent for the log's own stream to
// answer it. The server picks among the replicas and mirrors by chance.
const directTries = 4

// headerPending counts the messages that match a direct get past a reply's.
const headerPending = "Nats-Num-Pending"

// everything is the filter that matches all sessions.
const everything = ">"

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
// and with eager decodes it too. An item is valid only until the next is yielded.
func (l *Log) scan(ctx context.Context, filter string, after, through uint64, eager bool) iter.Seq2[*item, error] {
	return func(yield func(*item, error) bool) {
		if after >= through {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		var fetching sync.WaitGroup
		defer fetching.Wait()
		defer cancel()

		gaps := &gapCount{start: after, due: l.purged.Load()}
		fetch := func(after uint64, spare []item) page {
			p := l.page(ctx, filter, after, through, eager, gaps, spare)
			gaps.pass(after, p.items)
			return p
		}
		var spare []item // the page before the current one
		current := fetch(after, nil)
		for current.err == nil {
			var next page
			last := current.items[len(current.items)-1].seq
			if last < through {
				fetching.Go(func() { next = fetch(last, spare) })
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
			current, spare = next, current.items
		}
		yield(nil, current.err)
	}
}

// page returns one or more messages past a sequence, where one is known to be. It may
// overwrite spare.
func (l *Log) page(ctx context.Context, filter string, after, through uint64, eager bool, gaps *gapCount, spare []item) page {
	c, request := l.client.begin(ctx), getRequest{Seq: after + 1, NextFor: filter, Batch: pageMessages}
	// The checks of a run pay only for a full page.
	if filter == everything && eager && through-after >= pageMessages && gaps.passed >= gaps.due {
		if items := l.run(c, request, gaps, spare); len(items) > 0 {
			return page{items: items}
		}
	}
	for {
		items := c.fetch(l.names.logStream, request, eager)
		if len(items) == 0 || !l.confirmsGaps(c, filter, after, items) {
			break
		}
		if filter != everything || !l.skipsDamage(c, after, items) {
			return page{items: items}
		}
		if request.Batch == 1 {
			return page{err: &eventlog.CorruptError{Position: eventlog.Position(items[0].seq - 1), Cause: errMissing}}
		}
		request.Batch = max(len(items)/2, 1) // to yield what comes before the damage
	}
	// The replica that answered is behind, or only mirrors did.
	return l.leaderPage(c, filter, after, through)
}

// skipsDamage reports whether a page's gaps are more than purges. The server
// passes over a message that fails its checksum in silence, but still counts it.
// Only counts from one server can be compared, and new appends can hide a loss.
func (l *Log) skipsDamage(c *call, after uint64, items []item) bool {
	last, count := items[len(items)-1].seq, uint64(len(items))
	if last-after == count || l.replicas > 1 {
		return false
	}
	// A purge lowers the counts too, so the first must still stand after the second.
	fromFirst := number(items[0].header, headerPending) + 1
	fromLast := l.countFrom(c, last, last)
	return fromLast > 0 && fromFirst >= count+fromLast && fromFirst == l.countFrom(c, after+1, items[0].seq)
}

// countFrom returns how many messages the server counts from a sequence on, or 0
// if the first that it can read there is not the one expected.
func (l *Log) countFrom(c *call, seq, expected uint64) (count uint64) {
	c.direct(l.names.logStream, getRequest{Seq: seq, NextFor: everything, Batch: 1}, func(reply *nats.Msg) bool {
		if delivered(reply).seq == expected {
			count = number(reply.Header, headerPending) + 1
		}
		return false
	})
	return count
}

// fetch returns a page by direct get. Whatever arrives in order is good, so it
// has no error: a failure is a short page or an empty one.
func (c *call) fetch(stream string, request getRequest, eager bool) (items []item) {
	var last uint64
	c.direct(stream, request, func(reply *nats.Msg) bool {
		m := delivered(reply)
		// Each reply names the one before it, which shows if that was dropped.
		if m.seq < request.Seq || number(reply.Header, jetstream.LastSequenceHeader) != last {
			return false
		}
		if items == nil {
			items = make([]item, 0, min(number(reply.Header, headerPending)+1, pageMessages))
		}
		items, last = append(items, item{message: m}), m.seq
		if eager {
			_, _ = items[len(items)-1].decode() // the item keeps the result
		}
		return true
	})
	return items
}

// fetchRun is fetch without headers, which are most of a page's cost at both
// ends. Only the page's last sequence is then known, so it returns nothing
// unless that shows the messages to be consecutive, and all of them decode.
func (c *call) fetchRun(stream string, request getRequest, spare []item) []item {
	items := slices.Grow(spare[:0], pageMessages)
	var last uint64
	request.NoHeaders = true
	c.direct(stream, request, func(reply *nats.Msg) bool {
		if len(reply.Data) == 0 {
			last = number(reply.Header, jetstream.LastSequenceHeader)
			return false
		}
		commit, err := eventlog.Decode(reply.Data)
		seq := request.Seq + uint64(len(items))
		commit.Position = eventlog.Position(seq)
		items = append(items, item{message: message{seq: seq, data: reply.Data}, decoded: true, commit: commit})
		return err == nil
	})
	if len(items) == 0 || items[len(items)-1].seq != last {
		return nil
	}
	return items
}

// direct makes a batched direct get, whose last reply is empty. Unless the
// request is for no headers, it passes on only what the stream itself sends.
func (c *call) direct(stream string, request getRequest, more func(*nats.Msg) bool) {
	select {
	case c.fetches <- struct{}{}:
		defer func() { <-c.fetches }()
	case <-c.ctx.Done():
		return
	}
	request.MaxBytes = pageBytes
	body, err := fastjson.Marshal(request)
	for try := 0; try < directTries && err == nil && c.stopped() == nil; try++ {
		own := request.NoHeaders
		err = c.exchange(&nats.Msg{Subject: c.api + "DIRECT.GET." + stream, Data: body}, request.Batch+1, func(reply *nats.Msg) bool {
			own = own || isFrom(stream, reply)
			if !own {
				return len(reply.Data) > 0 // to the end, since it still counts as a page in flight
			}
			return more(reply)
		})
		if own {
			return // callers judge by what arrived
		}
	}
}
