// Package locks has the callers of one process take turns at a session.
//
// Waiters are served in the order of their coming, and a context ends a wait. A
// session that nobody holds takes up no memory.
package locks

import (
	"context"
	"sync"
)

// Table is a mutex for each session that is in use. Its zero value is ready.
type Table struct {
	mu sync.Mutex
	// waiting has an entry while a session is locked: those who are next, in order.
	waiting map[string][]chan struct{}
}

// Lock waits for the caller's turn, unless ctx ends first.
func (l *Table) Lock(ctx context.Context, session string) (unlock func(), err error) {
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
func (l *Table) leave(session string, turn chan struct{}) bool {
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

func (l *Table) unlock(session string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if queue := l.waiting[session]; len(queue) > 0 {
		close(queue[0])
		l.waiting[session] = queue[1:]
	} else {
		delete(l.waiting, session)
	}
}
