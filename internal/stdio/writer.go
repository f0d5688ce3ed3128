package stdio

import (
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// backlogBytes is how much may wait for a peer before the other is read no further.
	backlogBytes = 1 << 20
	// writeBytes is the most of one write, so that progress on a long line shows.
	writeBytes = 256 << 10
)

// lineWriter writes lines to a peer, in order and in the background, so that nobody
// who holds a lock waits for a peer. Lines that pile up go out in one write.
type lineWriter struct {
	writes atomic.Int64
	// broken is closed when a write fails, and done when the writer has ended.
	broken, done chan struct{}

	mu      sync.Mutex
	changed *sync.Cond
	pending []byte
	// torn is set after a peer's last line, if that had no newline.
	torn, ended bool
}

func newLineWriter(w io.Writer) *lineWriter {
	l := &lineWriter{broken: make(chan struct{}), done: make(chan struct{})}
	l.changed = sync.NewCond(&l.mu)
	go l.run(w)
	return l
}

// put never blocks. After the end it drops the line.
func put[Line string | []byte](l *lineWriter, line Line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	if l.torn {
		l.pending = append(l.pending, '\n')
	}
	l.pending, l.torn = append(l.pending, line...), line[len(line)-1] != '\n'
	l.changed.Broadcast()
}

// room waits until the peer has caught up, and reports false after the end.
func (l *lineWriter) room() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pending) > backlogBytes && !l.ended {
		l.changed.Wait()
	}
	return !l.ended
}

// end has the rest written, and then the writer closed.
func (l *lineWriter) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.changed.Broadcast()
}

// drain waits for the end, for as long as the peer keeps reading.
func (l *lineWriter) drain(patience time.Duration) {
	for before := int64(-1); before != l.writes.Load(); {
		before = l.writes.Load()
		select {
		case <-l.done:
			return
		case <-time.After(patience):
		}
	}
}

func (l *lineWriter) run(w io.Writer) {
	defer close(l.done)
	defer closeIfCloser(w)
	for batch := l.take(nil); len(batch) > 0; batch = l.take(batch) {
		for chunk := range slices.Chunk(batch, writeBytes) {
			if _, err := w.Write(chunk); err != nil {
				close(l.broken)
				l.end()
				return
			}
			l.writes.Add(1)
		}
	}
}

// take swaps a written buffer for what is pending, and returns nothing at the end.
func (l *lineWriter) take(spare []byte) []byte {
	if cap(spare) > 4*backlogBytes {
		spare = nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pending) == 0 && !l.ended {
		l.changed.Wait()
	}
	batch := l.pending
	l.pending = spare[:0]
	l.changed.Broadcast()
	return batch
}
