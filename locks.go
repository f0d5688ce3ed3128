package turnstile

import (
	"context"
	"sync"
)

// sessionLocks is a mutex for each session that is in use.
type sessionLocks struct {
	mu sync.Mutex
	// waiting has an entry while a session is locked: those who are next, in order.
	waiting map[string][]chan struct{}
}

func (l *sessionLocks) lock(ctx context.Context, session string) (unlock func(), err error) {
	unlock = func() { l.unlock(session) }
	l.mu.Lock()
	queue, locked := l.waiting[session]
	if !locked {
		if l.waiting == nil {
			l.waiting = map[string][]chan struct{}{}
		}
		l.waiting[session] = nil
		l.mu.Unlock()
		return unlock, nil
	}
	turn := make(chan struct{})
	l.waiting[session] = append(queue, turn)
	l.mu.Unlock()
	select {
	case <-turn:
		return unlock, nil
	case <-ctx.Done():
		if !l.leave(session, turn) {
			unlock()
		}
		return nil, ctx.Err()
	}
}

// leave takes a waiter out of the queue, and reports false if it has been given the lock.
func (l *sessionLocks) leave(session string, turn chan struct{}) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue := l.waiting[session]
	for i := range queue {
		if queue[i] == turn {
			l.waiting[session] = append(queue[:i], queue[i+1:]...)
			return true
		}
	}
	return false
}

func (l *sessionLocks) unlock(session string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if queue := l.waiting[session]; len(queue) > 0 {
		close(queue[0])
		l.waiting[session] = queue[1:]
	} else {
		delete(l.waiting, session)
	}
}
