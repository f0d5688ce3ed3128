package proxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/internal/stdio"
)

// Links owns the goroutines of a connection's links.
type Links struct {
	// life outlasts the caller's context, since the sessions must still be detached.
	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// unrecorded holds the errors of the links that could not record all their facts.
	unrecorded []error
}

// NewLinks returns the owner of no link yet, which must be closed.
func NewLinks(ctx context.Context) *Links {
	l := &Links{}
	l.life, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	return l
}

// Tend calls wake whenever a link may have work, and detaches it once ended is closed.
func (l *Links) Tend(link *turnstile.Link, ended <-chan struct{}, wake func()) {
	l.running.Go(func() {
		for {
			select {
			case <-link.Ready():
				wake()
			case <-ended:
				l.note(link.Detach(l.life))
				return
			}
		}
	})
}

// Go runs work that waits for the log without a link. Close waits for it too.
func (l *Links) Go(work func(context.Context)) { l.running.Go(func() { work(l.life) }) }

func (l *Links) note(err error) {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, turnstile.ErrClosed) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.unrecorded = append(l.unrecorded, err)
	}
}

// Close waits for the links, which must all have been ended, and closes their peers. Its
// error names the facts that are lost.
func (l *Links) Close(peers *stdio.Conn) error {
	peers.End()
	timeout := time.AfterFunc(flushPatience, l.stop)
	l.running.Wait()
	timeout.Stop()
	l.stop()
	peers.Close(flushPatience)
	return errors.Join(l.unrecorded...)
}
