package codex

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/rawjson"
)

// On the gate's socket, a hook writes its event as one line and gets one line back. It
// can ask about a call, and nothing that it writes answers a request.

const (
	// maxSocketPath is the longest that every system takes.
	maxSocketPath = 103
	// maxGateCalls bounds the hooks that are served at once. Further ones wait.
	maxGateCalls = 256
	// eventPatience is for a hook to write its event.
	eventPatience = time.Minute
)

// gateVerdict is the proxy's line. Anything else than Pass is a deny.
type gateVerdict struct {
	Pass   bool   `json:"pass"`
	Reason string `json:"reason,omitempty"`
}

// Gate is the hook that a [Proxy] has Codex run before each tool call. It reads the
// event from in, waits for the proxy that listens on socket, and writes Codex's reply to
// out. A call that it cannot get a verdict on is denied, so it fails only if out does.
func Gate(ctx context.Context, socket string, in io.Reader, out io.Writer) error {
	// Codex runs the call if its hook times out.
	ctx, cancel := context.WithTimeoutCause(ctx, hookTimeout-time.Hour, errors.New("nobody has answered in time"))
	defer cancel()
	event, err := io.ReadAll(io.LimitReader(in, MaxLineBytes))
	verdict := gateVerdict{}
	if err == nil {
		verdict, err = askProxy(ctx, socket, event)
	}
	if err != nil {
		verdict = gateVerdict{Reason: "Turnstile could not judge this call: " + err.Error()}
	}
	if verdict.Pass || gjson.GetBytes(event, "hook_event_name").Str == eventPrompt {
		return nil
	}
	_, err = io.WriteString(out, denialOutput(verdict.Reason))
	return err
}

func askProxy(ctx context.Context, socket string, event []byte) (verdict gateVerdict, err error) {
	var line bytes.Buffer
	if err := json.Compact(&line, event); err != nil {
		return verdict, fmt.Errorf("the hook's input is not JSON of at most %d MiB: %w", MaxLineBytes>>20, err)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return verdict, fmt.Errorf("its proxy cannot be reached: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	line.WriteByte('\n')
	if _, err = line.WriteTo(conn); err == nil {
		err = json.NewDecoder(conn).Decode(&verdict)
	}
	switch {
	case ctx.Err() != nil:
		return gateVerdict{}, context.Cause(ctx)
	case err != nil:
		return gateVerdict{}, fmt.Errorf("its proxy gave no verdict: %w", err)
	}
	return verdict, nil
}

// gateSocket is where one connection's hooks reach it.
type gateSocket struct {
	path     string
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// listenForHooks makes a socket in a folder that only this user can enter. It prefers
// one that Codex's sandbox does not let commands write to.
func listenForHooks() (*gateSocket, error) {
	var failures error
	for _, parent := range []string{os.Getenv("XDG_RUNTIME_DIR"), os.TempDir(), "/tmp"} {
		if !filepath.IsAbs(parent) {
			continue
		}
		socket, err := listenUnder(parent)
		if err == nil {
			return socket, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, fmt.Errorf("the gate has no socket: %w", failures)
}

func listenUnder(parent string) (*gateSocket, error) {
	dir, err := os.MkdirTemp(parent, "turnstile-")
	if err != nil {
		return nil, err
	}
	s := &gateSocket{path: filepath.Join(dir, "gate"), stop: func() {}}
	if len(s.path) > maxSocketPath {
		return nil, errors.Join(fmt.Errorf("%s is too long a path for one", s.path), os.Remove(dir))
	}
	if s.listener, err = net.Listen("unix", s.path); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return s, nil
}

// serve has each event judged until the socket is closed. The context of judge ends
// when its hook does.
func (s *gateSocket) serve(judge func(ctx context.Context, event string) gateVerdict) {
	var life context.Context
	life, s.stop = context.WithCancel(context.Background())
	slots := make(chan struct{}, maxGateCalls)
	s.running.Go(func() {
		for {
			slots <- struct{}{}
			conn, err := s.listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			s.running.Go(func() {
				defer func() { <-slots }()
				if err != nil {
					time.Sleep(time.Second) // The process is out of files, for now.
					return
				}
				s.answer(life, conn, judge)
			})
		}
	})
}

func (s *gateSocket) answer(life context.Context, conn net.Conn, judge func(context.Context, string) gateVerdict) {
	defer conn.Close()
	ctx, cancel := context.WithCancel(life)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	patience := time.AfterFunc(eventPatience, cancel)
	event, err := bufio.NewReader(io.LimitReader(conn, MaxLineBytes+1)).ReadString('\n')
	patience.Stop()
	if err != nil {
		return
	}
	s.running.Go(func() {
		_, _ = conn.Read(make([]byte, 1)) // It returns when the hook has ended.
		cancel()
	})
	_, _ = io.WriteString(conn, rawjson.Encode(judge(ctx, event))+"\n") // A hook that gets none denies.
}

func (s *gateSocket) close() {
	_ = s.listener.Close() // That also removes the socket.
	s.stop()
	s.running.Wait()
	_ = os.Remove(filepath.Dir(s.path))
}
