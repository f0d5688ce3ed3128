package logtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/turnstile/turnstile/eventlog"
)

var followCases = []testCase{
	{"a follow yields history and then what is new", func(s *suite) {
		seen, old := s.add("a", 1), s.add("b", 1)
		next, stop := iter.Pull2(s.log.Follow(s.ctx, seen.Position, nil))
		defer stop()
		expect := func(want eventlog.Commit) {
			got, err, _ := next()
			s.ok(err)
			s.same([]eventlog.Commit{got}, want)
		}
		expect(old)
		for _, session := range awkwardNames {
			expect(s.add(session, 1))
		}
	}},
	{"a follow has no gap or repeat among many writers", func(s *suite) {
		const writers, each = 64, 8
		written := make([]eventlog.Commit, writers*each)
		var writing sync.WaitGroup
		defer writing.Wait()
		for w := range writers {
			writing.Go(func() {
				var after eventlog.Position
				for i := range each {
					commit := Commit(fmt.Sprint("s", w), uint64(i+1), 1)
					var err error
					if commit.Position, err = s.log.Append(s.ctx, commit, after); err != nil {
						s.Error(err)
						return
					}
					written[w*each+i], after = commit, commit.Position
				}
			})
		}
		followed := take(s, s.log.Follow(s.ctx, 0, nil), len(written))
		writing.Wait()
		slices.SortFunc(written, func(a, b eventlog.Commit) int { return cmp.Compare(a.Position, b.Position) })
		s.same(followed, written...)
	}},
	{"a follow that falls far behind misses nothing", func(s *suite) {
		want := []eventlog.Commit{s.add("s", 1)}
		var got []eventlog.Commit
		for commit, err := range s.log.Follow(s.ctx, 0, nil) {
			s.ok(err)
			for len(want) < 8 {
				want = append(want, s.store(sized(s, "s", eventlog.MaxCommitBytes)))
			}
			got = append(got, commit)
			if len(got) == len(want) {
				break
			}
		}
		s.same(got, want...)
	}},
	{"a follow ends with its context", func(s *suite) {
		s.add("s", 1)
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		s.fails(ending(s.log.Follow(ctx, 0, func(string) bool { cancel(); return false })), context.Canceled)
	}},
	{"a follow ends when the log closes", func(s *suite) {
		s.add("s", 1)
		following, ended := make(chan struct{}), make(chan error, 1)
		go func() { ended <- ending(s.log.Follow(s.ctx, 0, func(string) bool { close(following); return false })) }()
		select {
		case <-following:
		case err := <-ended:
			s.Fatal(err)
		}
		s.ok(s.log.Close())
		s.fails(<-ended, eventlog.ErrClosed)
	}},
	{"events resume from every cursor", func(s *suite) {
		s.add("a", 3)
		s.add("b", 1)
		s.add("a", 2)
		events := take(s, eventlog.Follow(s.ctx, s.log, eventlog.Cursor{}), 6)
		for i, event := range events[:5] {
			text := event.Cursor.String()
			if url.QueryEscape(text) != text {
				s.Fatalf("the cursor %q is not safe in a URL", text)
			}
			cursor, err := eventlog.ParseCursor(text)
			s.ok(err)
			if next := take(s, eventlog.Follow(s.ctx, s.log, cursor), 1)[0]; next.Cursor != events[i+1].Cursor || !cursor.Before(next.Cursor) {
				s.Fatalf("after %v comes %v, want %v", cursor, next.Cursor, events[i+1].Cursor)
			}
		}
	}},
	{"a cursor of another log is refused", func(s *suite) {
		cursor, err := eventlog.ParseCursor("1.0.another")
		s.ok(err)
		s.fails(ending(eventlog.Follow(s.ctx, s.log, cursor)), eventlog.ErrForeignCursor)
		s.fails(errorOf(eventlog.NewSubscriber(s.log, cursor).Subscribe(s.ctx, eventlog.AllSessions)), eventlog.ErrForeignCursor)
	}},
}

var subscriberCases = []testCase{
	{"a subscriber delivers each event in order", func(s *suite) {
		s.add("a", 2)
		s.add("b", 1)
		all, one := s.subscribe(eventlog.Cursor{}, eventlog.AllSessions), s.subscribe(eventlog.Cursor{}, "b")
		s.receive(all, "a", 1).Ack()
		s.receive(all, "a", 2).Ack()
		s.receive(all, "b", 1).Ack()
		s.add("a", 1)
		s.add("b", 1)
		s.receive(all, "a", 3).Ack()
		s.receive(one, "b", 1).Ack()
		s.receive(one, "b", 2).Ack()
	}},
	{"a subscriber resumes inside a commit", func(s *suite) {
		s.add("s", 3)
		first := s.receive(s.subscribe(eventlog.Cursor{}, eventlog.AllSessions), "s", 1)
		cursor, err := eventlog.ParseCursor(first.Metadata.Get(eventlog.MetadataCursor))
		s.ok(err)
		s.receive(s.subscribe(cursor, eventlog.AllSessions), "s", 2)
	}},
	{"a nacked message comes again before any other", func(s *suite) {
		s.add("s", 2)
		messages := s.subscribe(eventlog.Cursor{}, eventlog.AllSessions)
		first := s.receive(messages, "s", 1)
		first.Nack()
		again := s.receive(messages, "s", 1)
		again.Ack()
		if second := s.receive(messages, "s", 2); again.UUID != first.UUID || second.UUID == first.UUID {
			s.Fatalf("the UUIDs are %s, %s and %s; want only the first two equal", first.UUID, again.UUID, second.UUID)
		}
	}},
	{"a subscriber reports that its log has closed", func(s *suite) {
		subscriber := eventlog.NewSubscriber(s.log, eventlog.Cursor{})
		messages, err := subscriber.Subscribe(s.ctx, eventlog.AllSessions)
		s.ok(err)
		s.ok(s.log.Close())
		if msg, open := <-messages; open {
			s.Fatalf("got %s from an empty log", msg.Payload)
		}
		s.fails(subscriber.Err(), eventlog.ErrClosed)
		s.ok(subscriber.Close())
		s.fails(errorOf(subscriber.Subscribe(s.ctx, eventlog.AllSessions)), eventlog.ErrClosed)
	}},
}

func (s *suite) subscribe(after eventlog.Cursor, topic string) <-chan *message.Message {
	s.Helper()
	subscriber := eventlog.NewSubscriber(s.log, after)
	s.Cleanup(func() { s.ok(subscriber.Close()) })
	messages, err := subscriber.Subscribe(s.ctx, topic)
	s.ok(err)
	return messages
}

func (s *suite) receive(messages <-chan *message.Message, session string, version uint64) *message.Message {
	s.Helper()
	msg, open := <-messages
	if !open {
		s.Fatalf("the subscription ended before version %d of %q", version, session)
	}
	var event eventlog.Event
	s.ok(json.Unmarshal(msg.Payload, &event))
	direct, _ := eventlog.EventOf(msg)
	if event.Session != session || event.Version != version || direct.Version != version || msg.Metadata.Get(eventlog.MetadataSession) != session {
		s.Fatalf("got %s, want version %d of %q", msg.Payload, version, session)
	}
	return msg
}
