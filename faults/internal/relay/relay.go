// Package relay is a connection between two NATS processes on loopback that can be
// cut, and that can lose the acknowledgements of writes and nothing else.
package relay

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
)

const bufferBytes = 64 << 10

// Relay forwards connections to a port on loopback.
type Relay struct {
	listener net.Listener
	port     func() int
	running  sync.WaitGroup
	dropping atomic.Bool
	dropped  atomic.Int64

	mu sync.Mutex
	// cuts counts the faults that hold the connection; mended closes when none does.
	cuts   int
	mended chan struct{}
	// era ends to break the connections that were made in it.
	era    context.Context
	endEra context.CancelFunc
}

// Listen starts a relay. It asks for the port anew for each connection, and
// hangs up while that is 0.
func Listen(port func() int) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener, port: port, mended: make(chan struct{})}
	close(r.mended)
	r.era, r.endEra = context.WithCancel(context.Background())
	r.running.Go(r.accept)
	return r, nil
}

// Address returns the host and port to connect to.
func (r *Relay) Address() string { return r.listener.Addr().String() }

// Cut silences the connection in both directions, and tells neither end.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cuts++
	if r.cuts == 1 {
		r.mended = make(chan struct{})
	}
}

// Mend undoes one Cut. What was sent meanwhile arrives late, unless reset breaks
// the connections and so loses it.
func (r *Relay) Mend(reset bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if reset {
		r.endEra()
		r.era, r.endEra = context.WithCancel(context.Background())
	}
	r.cuts--
	if r.cuts == 0 {
		close(r.mended)
	}
}

// DropAcks sets whether JetStream's acknowledgements to a client are lost.
func (r *Relay) DropAcks(drop bool) { r.dropping.Store(drop) }

// Dropped returns how many acknowledgements were lost.
func (r *Relay) Dropped() int { return int(r.dropped.Load()) }

// Close breaks all connections and waits for them.
func (r *Relay) Close() {
	_ = r.listener.Close()
	r.mu.Lock()
	r.endEra()
	r.mu.Unlock()
	r.running.Wait()
}

func (r *Relay) accept() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		r.running.Go(func() { r.serve(client) })
	}
}

func (r *Relay) serve(client net.Conn) {
	defer client.Close()
	r.mu.Lock()
	ctx, hangUp := context.WithCancel(r.era)
	r.mu.Unlock()
	defer hangUp()
	port := r.port()
	if port == 0 {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return
	}
	defer server.Close()
	r.running.Go(func() {
		defer hangUp()
		_, _ = io.Copy(gate{ctx, r, server}, client) // Any end is a hang-up.
	})
	r.running.Go(func() {
		defer hangUp()
		_ = r.copyFrames(gate{ctx, r, client}, server)
	})
	<-ctx.Done()
}

// gate is a writer that waits while the connection is cut.
type gate struct {
	ctx   context.Context
	relay *Relay
	to    io.Writer
}

func (g gate) Write(data []byte) (int, error) {
	g.relay.mu.Lock()
	mended := g.relay.mended
	g.relay.mu.Unlock()
	select {
	case <-mended:
	case <-g.ctx.Done():
	}
	if err := g.ctx.Err(); err != nil {
		return 0, err
	}
	return g.to.Write(data)
}

// copyFrames copies what a server sends. A route's bytes, which may be
// compressed, pass as they are; a client's pass a message at a time.
func (r *Relay) copyFrames(to io.Writer, from io.Reader) error {
	in, out := bufio.NewReaderSize(from, bufferBytes), bufio.NewWriterSize(to, bufferBytes)
	for first := true; ; first = false {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return err
		}
		if first && !bytes.Contains(line, []byte(`"client_id"`)) {
			_, err := io.Copy(to, io.MultiReader(bytes.NewReader(line), in))
			return err
		}
		body := make([]byte, bodyBytes(line))
		if _, err := io.ReadFull(in, body); err != nil {
			return err
		}
		if r.dropping.Load() && bytes.HasPrefix(body, []byte(`{"stream":`)) {
			r.dropped.Add(1)
		} else if _, err := out.Write(append(line, body...)); err != nil {
			return err
		}
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
}

// bodyBytes returns how much follows a line of the client protocol.
func bodyBytes(line []byte) int {
	if !bytes.HasPrefix(line, []byte("MSG ")) && !bytes.HasPrefix(line, []byte("HMSG ")) {
		return 0
	}
	size, _ := strconv.Atoi(string(bytes.TrimSpace(line[bytes.LastIndexByte(line, ' '):])))
	return size + len("\r\n")
}
