package logtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/turnstile/turnstile/eventlog"
)

// awkwardNames would collide or break out if they went into a subject unencoded.
var awkwardNames = []string{
	"a", "A", "a.b", "a_b", "a%2Eb", "a%2eb", "a.", ".", "*", ">", "a.*", " ", "a b", "a+b", "%", "$JS.API", "{{wildcard(1)}}",
	"a\r\nPUB x 0", "\x00", "\t", "../..", `"<&>\`, "é", "e\u0301", "\u2028", "\ufffd", "会话", strings.Repeat("🚦", 64),
}

var appendCases = []testCase{
	{"a commit reads back as it was appended", func(s *suite) {
		commit := Commit("s", 1, 2)
		commit.Trace, commit.Meta = "trace", json.RawMessage(`{"key":"k"}`)
		commit.Records[1] = eventlog.Record{Type: "said", Actor: eventlog.Actor{Kind: "agent", ID: "a"}, Data: json.RawMessage(`{"text":"<é>\n"}`)}
		stored := s.store(commit)
		s.same(s.read("s", 0), stored)
	}},
	{"an append after any but the newest commit conflicts", func(s *suite) {
		first, other, second := s.add("s", 1), s.add("other", 1), s.add("s", 1)
		for _, after := range []eventlog.Position{0, first.Position, other.Position, second.Position + 1} {
			s.fails(errorOf(s.log.Append(s.ctx, Commit("s", 3, 1), after)), eventlog.ErrConflict)
		}
		s.fails(errorOf(s.log.Append(s.ctx, Commit("new", 1, 1), first.Position)), eventlog.ErrConflict)
		s.same(s.read("s", 0), first, second)
	}},
	{"appending a commit again returns its position", func(s *suite) {
		commits := []eventlog.Commit{s.add("s", 1), s.add("s", 1), s.add("s", 1)}
		var after eventlog.Position
		for _, commit := range commits {
			position, err := s.log.Append(s.ctx, commit, after)
			s.ok(err)
			after = position
			if position != commit.Position {
				s.Fatalf("got position %d, want %d", position, commit.Position)
			}
		}
		s.same(s.read("s", 0), commits...)
	}},
	{"one of many racing writers wins", func(s *suite) {
		const sessions, writers = 24, 4
		var racing sync.WaitGroup
		winners := make(chan eventlog.Commit, sessions*writers)
		for i := range sessions * writers {
			racing.Go(func() {
				commit := Commit(fmt.Sprint("s", i%sessions), 1, 1)
				var err error
				if commit.Position, err = s.log.Append(s.ctx, commit, 0); err == nil {
					winners <- commit
				} else if !errors.Is(err, eventlog.ErrConflict) {
					s.Error(err)
				}
			})
		}
		racing.Wait()
		close(winners)
		if len(winners) != sessions {
			s.Fatalf("%d writers won in %d sessions", len(winners), sessions)
		}
		for winner := range winners {
			s.same(s.read(winner.Session, 0), winner)
		}
	}},
	{"any text is a session of its own", func(s *suite) {
		var commits []eventlog.Commit
		for _, session := range awkwardNames {
			commits = append(commits, s.add(session, 1))
		}
		for _, commit := range commits {
			s.same(s.read(commit.Session, 0), commit)
			only := func(session string) bool { return session == commit.Session }
			s.same(take(s, s.log.Follow(s.ctx, 0, only), 1), commit)
		}
	}},
	{"bad input appends nothing", func(s *suite) {
		malformed := Commit("s", 1, 1)
		malformed.Records[0].Data = json.RawMessage(`{"open":`)
		for _, commit := range []eventlog.Commit{Commit("", 1, 1), Commit("\xff", 1, 1), Commit("s", 0, 1), Commit("s", 1, 0), malformed} {
			s.fails(errorOf(s.log.Append(s.ctx, commit, 0)), eventlog.ErrInvalid)
		}
		for _, commit := range []eventlog.Commit{Commit(strings.Repeat("x", eventlog.MaxSessionBytes+1), 1, 1), sized(s, "s", eventlog.MaxCommitBytes+1)} {
			s.fails(errorOf(s.log.Append(s.ctx, commit, 0)), eventlog.ErrTooLarge)
		}
		s.fails(ending(s.log.Read(s.ctx, "", 0)), eventlog.ErrInvalid)
		s.fails(s.log.Purge(s.ctx, "", 1), eventlog.ErrInvalid)
		s.headIs(0)
	}},
	{"commits of the largest size are stored", func(s *suite) {
		session := strings.Repeat(".", eventlog.MaxSessionBytes)
		var commits []eventlog.Commit
		for range 3 {
			commits = append(commits, s.store(sized(s, session, eventlog.MaxCommitBytes)))
		}
		s.same(s.read(session, 0), commits...)
		s.same(take(s, s.log.Follow(s.ctx, 0, nil), 3), commits...)
	}},
	{"a cancelled context appends nothing", func(s *suite) {
		ctx, cancel := context.WithCancel(s.ctx)
		cancel()
		_, err := s.log.Append(ctx, Commit("s", 1, 1), 0)
		s.fails(err, context.Canceled)
		if errors.Is(err, eventlog.ErrUnknownOutcome) {
			s.Fatalf("the outcome is known, yet: %v", err)
		}
		s.headIs(0)
	}},
	{"a closed log refuses every call", func(s *suite) {
		s.ok(s.log.Close())
		bucket := s.log.Bucket(eventlog.Leases)
		_, _, getErr := bucket.Get(s.ctx, "k")
		for _, err := range []error{
			errorOf(s.log.Append(s.ctx, Commit("s", 1, 1), 0)), errorOf(s.log.Head(s.ctx)), s.log.Purge(s.ctx, "s", 2),
			ending(s.log.Read(s.ctx, "s", 0)), ending(s.log.Follow(s.ctx, 0, nil)),
			getErr, errorOf(bucket.Put(s.ctx, "k", nil, 0)), bucket.Delete(s.ctx, "k"), errorOf(bucket.Keys(s.ctx, "")),
		} {
			s.fails(err, eventlog.ErrClosed)
		}
	}},
}

var readCases = []testCase{
	{"a read begins past a position", func(s *suite) {
		s.same(s.read("s", 0))
		a, other, b, c := s.add("s", 1), s.add("other", 1), s.add("s", 2), s.add("s", 1)
		s.same(s.read("s", 0), a, b, c)
		s.same(s.read("s", a.Position), b, c)
		s.same(s.read("s", other.Position), b, c)
		s.same(s.read("s", b.Position), c)
		s.same(s.read("s", c.Position))
		s.same(take(s, s.log.Read(s.ctx, "s", 0), 1), a)
		s.headIs(c.Position)
	}},
	{"a read past the newest commit reports loss", func(s *suite) {
		newest, other := s.add("s", 1), s.add("other", 1)
		s.same(s.read("s", 0), newest)
		s.fails(ending(s.log.Read(s.ctx, "s", other.Position)), eventlog.ErrCorrupt)
	}},
	{"a long history reads whole", func(s *suite) {
		var commits []eventlog.Commit
		for range 600 {
			commits = append(commits, s.add("s", 1))
		}
		s.same(s.read("s", 0), commits...)
		s.same(take(s, s.log.Follow(s.ctx, 0, nil), len(commits)), commits...)
	}},
	{"a purge removes what lies before a position", func(s *suite) {
		a, other, b, c := s.add("s", 1), s.add("other", 1), s.add("s", 1), s.add("s", 1)
		s.ok(s.log.Purge(s.ctx, "s", 0))
		s.ok(s.log.Purge(s.ctx, "s", a.Position))
		s.ok(s.log.Purge(s.ctx, "none", c.Position))
		s.same(s.read("s", 0), a, b, c)
		s.ok(s.log.Purge(s.ctx, "s", b.Position))
		s.same(s.read("s", 0), b, c)
		s.same(take(s, s.log.Follow(s.ctx, 0, nil), 3), other, b, c)
	}},
	{"a purge keeps the newest commit", func(s *suite) {
		only := s.add("only", 1)
		a, _, c := s.add("s", 1), s.add("s", 1), s.add("s", 1)
		s.ok(s.log.Purge(s.ctx, "only", c.Position))
		s.ok(s.log.Purge(s.ctx, "s", c.Position+100))
		s.same(s.read("only", 0), only)
		s.same(s.read("s", 0), c)
		s.same(s.read("s", a.Position), c)
		s.fails(errorOf(s.log.Append(s.ctx, Commit("s", 1, 1), 0)), eventlog.ErrConflict)
		s.headIs(c.Position)
		s.add("s", 1)
	}},
}

func (s *suite) headIs(want eventlog.Position) {
	s.Helper()
	head, err := s.log.Head(s.ctx)
	s.ok(err)
	if head != want {
		s.Fatalf("the head is %d, want %d", head, want)
	}
}

// sized returns a commit whose stored form has exactly size bytes.
func sized(s *suite, session string, size int) eventlog.Commit {
	commit := Commit(session, 1, 1)
	data, err := eventlog.Encode(commit)
	s.ok(err)
	commit.Records[0].Data = json.RawMessage(`"` + strings.Repeat("x", size-len(data)) + `"`)
	return commit
}
