// Package stdio carries lines between an editor and an agent, for a proxy of any protocol.
//
// Each direction is read by one goroutine, a line at a time, and no further while the
// other peer is behind: a slow reader slows the writer, and memory stays bounded.
// Sending never blocks, and keeps its order.
package stdio

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"time"
)

const (
	readBufferBytes = 256 << 10
	// exitPatience is for the agent's last lines, once the editor has ended.
	exitPatience = time.Second
	// agentPatience is for an agent to read what is left at the end.
	agentPatience = 100 * time.Millisecond
)

// Peer is one end of a connection: an editor, or an agent.
type Peer struct {
	// Reader yields what the peer writes, and Writer takes what it should read.
	Reader io.Reader
	Writer io.Writer
}

// Side names a peer.
type Side int

// The sides of a connection.
const (
	Editor Side = iota
	Agent
)

// Other returns the opposite side.
func (s Side) Other() Side { return 1 - s }

// Handler is a protocol. It is called for both sides at once.
type Handler interface {
	// Line takes a line with its newline, which is valid until it returns.
	Line(from Side, line []byte)
	// TooLong takes the start of a line over [MaxLineBytes].
	TooLong(from Side, start []byte)
	// EditorEnded is the last chance to write to the agent.
	EditorEnded()
}

// Lingerer is a [Handler] whose agent still needs its input when the editor's has ended.
type Lingerer interface {
	// Linger returns when the editor is to count as ended.
	Linger()
}

// Conn is an editor and an agent.
type Conn struct {
	peers   [2]Peer
	writers [2]*lineWriter
}

// Open starts the writers of a connection, which must be closed.
func Open(editor, agent Peer) *Conn {
	return &Conn{[2]Peer{editor, agent}, [2]*lineWriter{newLineWriter(editor.Writer), newLineWriter(agent.Writer)}}
}

// Send queues a line for a peer.
func (c *Conn) Send(to Side, line string) { put(c.writers[to], line) }

// Pass queues a line for the peer that did not write it.
func (c *Conn) Pass(from Side, line []byte) { put(c.writers[from.Other()], line) }

// Run hands both peers' lines to a handler until either peer or ctx ends. An orderly
// end returns nil. A read that is under way may still reach the handler afterwards.
func (c *Conn) Run(ctx context.Context, handler Handler) (failure error) {
	ends := [2]chan error{make(chan error, 1), make(chan error, 1)}
	for _, from := range []Side{Editor, Agent} {
		go func() {
			err := c.pump(from, handler)
			if lingerer, ok := handler.(Lingerer); ok && from == Editor {
				lingerer.Linger()
			}
			ends[from] <- err
		}()
	}
	var lastLines <-chan time.Time
	for {
		select {
		case failure = <-ends[Editor]:
			handler.EditorEnded()
			c.writers[Agent].end()
			lastLines = time.After(exitPatience)
		case err := <-ends[Agent]:
			return errors.Join(failure, err)
		case <-c.writers[Editor].broken:
			return failure
		case <-lastLines:
			return failure
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Conn) pump(from Side, handler Handler) error {
	reader := bufio.NewReaderSize(c.peers[from].Reader, readBufferBytes)
	for {
		data, tooLong, err := readLine(reader, MaxLineBytes)
		switch {
		case len(data) == 0:
		case tooLong:
			handler.TooLong(from, data)
		default:
			handler.Line(from, data)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) || errors.Is(err, os.ErrClosed) {
			return nil
		}
		if err != nil || !c.writers[from.Other()].room() {
			return err
		}
	}
}

// End has what was sent written, and then the writers closed. Later lines are dropped.
func (c *Conn) End() {
	for _, writer := range c.writers {
		writer.end()
	}
}

// Close ends the connection, waits for the editor for as long as it reads on within
// patience, and closes the streams that are [io.Closer]s.
func (c *Conn) Close(patience time.Duration) {
	c.End()
	c.writers[Editor].drain(patience)
	c.writers[Agent].drain(agentPatience)
	for _, peer := range c.peers {
		closeIfCloser(peer.Reader)
		closeIfCloser(peer.Writer)
	}
}

func closeIfCloser[Stream any](stream Stream) {
	if closer, ok := any(stream).(io.Closer); ok {
		_ = closer.Close() // It may be closed already, and nothing more depends on it.
	}
}
