package logtest

import (
	"errors"
	"sync"

	"github.com/turnstile/turnstile/eventlog"
)

// listenCases are skipped for a log that is no [eventlog.Listener].
var listenCases = []testCase{
	{"a listener is told of its session and of no other", func(s *suite) {
		for _, session := range awkwardNames {
			r := s.listen(session)
			s.add("other", 1)
			s.awaitTold(r, s.add(session, 1))
		}
	}},
	{"a listener that stops leaves the others", func(s *suite) {
		stopped, left := s.listen("s"), s.listen("s")
		stopped.stop()
		s.awaitTold(left, s.add("s", 1))
		if len(stopped.heard) > 0 {
			s.Fatal("a commit was heard after the stop")
		}
	}},
	{"a listener is dropped when the log closes", func(s *suite) {
		r := s.listen("s")
		s.ok(s.log.Close())
		select {
		case <-r.dropped:
		case <-s.ctx.Done():
			s.Fatal("the receiver was not dropped")
		}
		s.fails(errorOf(eventlog.Listen(s.ctx, s.log, "s", r)), eventlog.ErrClosed)
	}},
}

// receiver keeps the first of what it is told.
type receiver struct {
	stop            func()
	heard           chan *eventlog.Commit
	missed, dropped chan struct{}
}

func (r *receiver) Heard(commit *eventlog.Commit) { offer(r.heard, commit) }
func (r *receiver) Missed()                       { offer(r.missed, struct{}{}) }
func (r *receiver) Dropped()                      { offer(r.dropped, struct{}{}) }

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

func (s *suite) listen(session string) *receiver {
	s.Helper()
	r := &receiver{heard: make(chan *eventlog.Commit, 1), missed: make(chan struct{}, 1), dropped: make(chan struct{}, 1)}
	stop, err := eventlog.Listen(s.ctx, s.log, session, r)
	if errors.Is(err, errors.ErrUnsupported) {
		s.Skip("the log does not listen")
	}
	s.ok(err)
	r.stop = sync.OnceFunc(stop)
	s.Cleanup(r.stop)
	return r
}

// awaitTold takes a commit that is heard, or else the word that it was missed.
func (s *suite) awaitTold(r *receiver, want eventlog.Commit) {
	s.Helper()
	select {
	case got := <-r.heard:
		s.same([]eventlog.Commit{*got}, want)
	case <-r.missed:
	case <-s.ctx.Done():
		s.Fatalf("nothing was told of position %d", want.Position)
	}
}
