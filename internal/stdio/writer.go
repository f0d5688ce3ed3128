package acp

import (
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// outboxBytes is how much may wait for a peer before the other is read no further.
	outboxBytes = 1 << 20
	// writeBytes is the most of one write, so that progress on a long line shows.
	writeBytes = 256 << 10
)

// outbox writes lines to a peer, in order and in the background, so that nobody
// who holds a lock waits for a peer. Lines that pile up go out in one write.
type outbox struct {
	writes atomic.Int64
	// broken is closed when a write fails, and done when the writer has ended.
	broken, done chan struct{}

	mu      sync.Mutex
	changed *sync.Cond
	pending []byte
	// torn is set after a peer's last line, if that had no newline.
	torn, ended bool
}

func newOutbox(w io.Writer) *outbox {
	o := &outbox{broken: make(chan struct{}), done: make(chan struct{})}
	o.changed = sync.NewCond(&o.mu)
	go o.run(w)
	return o
}

// put never blocks. After the end it drops the line.
func put[Line string | []byte](o *outbox, line Line) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended {
		return
	}
	if o.torn {
		o.pending = append(o.pending, '\n')
	}
	o.pending, o.torn = append(o.pending, line...), line[len(line)-1] != '\n'
	o.changed.Broadcast()
}

// room waits until the peer has caught up, and reports false after the end.
func (o *outbox) room() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) > outboxBytes && !o.ended {
		o.changed.Wait()
	}
	return !o.ended
}

// end has the rest written, and then the writer closed.
func (o *outbox) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
	o.changed.Broadcast()
}

// drain waits for the end, for as long as the peer keeps reading.
func (o *outbox) drain(patience time.Duration) {
	for before := int64(-1); before != o.writes.Load(); {
		before = o.writes.Load()
		select {
		case <-o.done:
			return
		case <-time.After(patience):
		}
	}
}

func (o *outbox) run(w io.Writer) {
	defer close(o.done)
	defer closeIfCloser(w)
	for batch := o.take(nil); len(batch) > 0; batch = o.take(batch) {
		for chunk := range slices.Chunk(batch, writeBytes) {
			if _, err := w.Write(chunk); err != nil {
				close(o.broken)
				o.end()
				return
			}
			o.writes.Add(1)
		}
	}
}

// take swaps a written buffer for what is pending, and returns nothing at the end.
func (o *outbox) take(spare []byte) []byte {
	if cap(spare) > 4*outboxBytes {
		spare = nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) == 0 && !o.ended {
		o.changed.Wait()
	}
	batch := o.pending
	o.pending = spare[:0]
	o.changed.Broadcast()
	return batch
}
