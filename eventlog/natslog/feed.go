package natslog

import (
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
)

// A tap holds no more than these for a follower that is busy.
const (
	tapMessages = 4096
	tapBytes    = 4 << 20
)

// feed shares among a log's followers one subscription to what the stream
// republishes. It may lose messages, which followers see by their sequence.
type feed struct {
	nc              *nats.Conn
	stream, subject string

	mu           sync.Mutex
	closed       bool
	subscription *nats.Subscription // nil while there are no taps
	taps         map[*tap]struct{}
}

// tap is one follower's share of the feed.
type tap struct {
	ready chan struct{}

	mu       sync.Mutex
	messages []message
	bytes    int
	newest   message // even if it did not fit
}

func (f *feed) open() (*tap, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, eventlog.ErrClosed
	}
	if f.subscription == nil {
		subscription, err := f.nc.Subscribe(f.subject, f.spread)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", eventlog.ErrClosed, err)
		}
		f.subscription = subscription
	}
	t := &tap{ready: make(chan struct{}, 1)}
	f.taps[t] = struct{}{}
	return t, nil
}

func (f *feed) release(t *tap) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.taps, t)
	if len(f.taps) == 0 {
		f.unsubscribe()
	}
}

// renew subscribes again, in case the server had no room before.
func (f *feed) renew() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.subscription != nil {
		f.unsubscribe()
		f.subscription, _ = f.nc.Subscribe(f.subject, f.spread) // fails only if the connection has gone
	}
}

func (f *feed) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.unsubscribe()
}

func (f *feed) unsubscribe() {
	if f.subscription != nil {
		_ = f.subscription.Unsubscribe() // fails only if the connection has gone
		f.subscription = nil
	}
}

func (f *feed) spread(msg *nats.Msg) {
	m := delivered(msg)
	if m.seq == 0 || !isFrom(f.stream, msg) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for t := range f.taps {
		t.put(m)
	}
}

func (t *tap) put(m message) {
	t.mu.Lock()
	// After a break the server may have restarted, and lost a batch that is still here.
	if m.seq != t.newest.seq+1 {
		t.messages, t.bytes = nil, 0
	}
	if len(t.messages) < tapMessages && t.bytes < tapBytes {
		t.messages, t.bytes = append(t.messages, m), t.bytes+len(m.data)
	}
	t.newest = m
	t.mu.Unlock()
	signal(t.ready)
}

// take empties the tap, and returns the newest message that it has seen.
func (t *tap) take() (messages []message, newest message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	messages, newest = t.messages, t.newest
	t.messages, t.bytes, t.newest = nil, 0, message{}
	return messages, newest
}
