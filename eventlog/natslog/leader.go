package natslog

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile/eventlog"
)

// maxGets are in flight when the leader is asked for many messages.
const maxGets = 32

// following asks the leader for the next message of a filter past each of some
// sequences. Where there is none, the message is zero.
func (c *call) following(stream, filter string, sequences []uint64) ([]message, error) {
	messages := make([]message, len(sequences))
	gets, ctx := errgroup.WithContext(c.ctx)
	gets.SetLimit(maxGets)
	for i, after := range sequences {
		own := *c // attempts change a call
		own.ctx = ctx
		gets.Go(func() (err error) {
			messages[i], err = own.get(stream, getRequest{Seq: after + 1, NextFor: filter})
			return err
		})
	}
	return messages, gets.Wait()
}

// leaderPage is a page without direct gets, and so with a request for each message.
func (l *Log) leaderPage(c *call, filter string, after, through uint64) page {
	first, err := l.expect(c, getRequest{Seq: after + 1, NextFor: filter}, after+1)
	if errors.Is(err, errMissing) {
		err = &eventlog.CorruptError{Position: eventlog.Position(after + 1), Session: lastToken(filter), Cause: err}
	}
	if err != nil {
		return page{err: err}
	}
	items, size := []item{{message: first}}, len(first.data)
	for last := first.seq; last < through && len(items) < pageMessages && size < pageBytes; {
		// Only the log as a whole has sequences that can be guessed, and asked for at once.
		sequences := []uint64{last}
		for seq := last + 1; filter == everything && seq < min(last+maxGets, through); seq++ {
			sequences = append(sequences, seq)
		}
		messages, err := c.following(l.names.logStream, filter, sequences)
		if err != nil || slices.ContainsFunc(messages, func(m message) bool { return m.seq == 0 }) {
			break // The next page starts here, and finds out why.
		}
		for i, m := range messages {
			if sequences[i] == last {
				items = append(items, item{message: m})
				last, size = m.seq, size+len(m.data)
			}
		}
	}
	return page{items: items}
}

// confirmsGaps reports whether the leader too lacks all that a page of the log's
// own stream passes over. Otherwise it was not purged: a replica has lost it.
func (l *Log) confirmsGaps(c *call, filter string, after uint64, items []item) bool {
	if l.replicas == 1 {
		return true // the page is the leader's
	}
	var starts, ends []uint64
	for _, next := range items {
		previous := next.seq - 1
		if filter != everything {
			previous = next.previous()
		}
		if previous > after {
			starts, ends = append(starts, after), append(ends, next.seq)
		}
		after = next.seq
	}
	found, err := c.following(l.names.logStream, filter, starts)
	return err == nil && slices.EqualFunc(found, ends, func(m message, end uint64) bool { return m.seq == end })
}

// gapCount tells a scan of the whole log when no purged sequence lies ahead of it.
// Prunes take the oldest sessions, so that is so for most of a log.
type gapCount struct {
	// start is the sequence that the scan began after.
	start uint64
	// passed counts the purged sequences since then, and due those that may lie past start.
	passed, due uint64
}

func (g *gapCount) pass(after uint64, items []item) {
	if len(items) > 0 {
		g.passed += items[len(items)-1].seq - after - uint64(len(items))
	}
}

// learn takes the leader's description of the stream, which places only the purged
// sequences that come before its first message.
func (g *gapCount) learn(info response) {
	leading := max(info.State.FirstSeq, 1) - 1
	g.due = info.State.LastSeq - info.State.Messages - min(leading, g.start)
}

// run returns a page without headers, or nothing. Such a page does not say who
// sent it, so the leader must vouch for it: a mirror keeps what the log has
// purged, and what it held before it was replaced or restored. The leader is
// asked while the page is on its way, so a full one costs no further round trip.
func (l *Log) run(c *call, request getRequest, gaps *gapCount, spare []item) []item {
	var whole bool
	var ends []message
	var asking sync.WaitGroup
	describing, getting := *c, *c // attempts change a call
	asking.Go(func() {
		if info, err := describing.info(l.names.logStream, infoRequest{}); err == nil {
			gaps.learn(info)
			whole = gaps.passed == gaps.due
		}
	})
	asking.Go(func() { ends = l.ends(&getting, request.Seq, request.Batch) })
	items := c.fetchRun(l.names.logStream, request, spare)
	asking.Wait()
	if !whole || len(items) == 0 {
		return nil
	}
	if len(items) < request.Batch {
		ends = l.ends(c, request.Seq, len(items))
	}
	if ends == nil || !bytes.Equal(ends[0].data, items[0].data) || !bytes.Equal(ends[1].data, items[len(items)-1].data) {
		return nil
	}
	return items
}

// ends returns the leader's first and last of some consecutive messages, or nothing.
func (l *Log) ends(c *call, first uint64, count int) []message {
	found, err := c.following(l.names.logStream, everything, []uint64{first - 1, first + uint64(count) - 2})
	if err != nil {
		return nil
	}
	return found
}
