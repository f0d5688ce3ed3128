package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/coder/acp-go-sdk"
	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/embedded"
)

const (
	beTheAgent = "BE_THE_AGENT"
	patience   = time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(beTheAgent) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// editor is the SDK's client, on an agent in a process of its own.
type editor struct {
	acp.Client // The agent calls no other method.
	t          *testing.T
	agent      *acp.ClientSideConnection
	process    *exec.Cmd
	stdin      io.Closer
	dialogs    chan dialog
	updates    chan acp.SessionUpdate
}

type dialog struct {
	acp.RequestPermissionRequest
	choose    chan<- acp.PermissionOptionId
	withdrawn <-chan struct{}
}

func startEditor(t *testing.T, dir string) *editor {
	e := &editor{t: t, dialogs: make(chan dialog, 16), updates: make(chan acp.SessionUpdate, 256)}
	e.process = exec.CommandContext(t.Context(), must(os.Executable())(t), "-dir", dir)
	e.process.Env, e.process.Stderr = append(os.Environ(), beTheAgent+"=1"), t.Output()
	stdin, stdout := must(e.process.StdinPipe())(t), must(e.process.StdoutPipe())(t)
	e.process.Cancel, e.process.WaitDelay, e.stdin = stdin.Close, patience, stdin
	check(t, e.process.Start())
	t.Cleanup(func() {
		_ = e.process.Wait() // The test may have waited already.
		if e.process.ProcessState.ExitCode() > 1 {
			t.Errorf("the agent ended with %v", e.process.ProcessState)
		}
	})
	e.agent = acp.NewClientSideConnection(e, stdin, stdout)
	e.agent.SetLogger(slog.New(slog.DiscardHandler))
	must(e.agent.Initialize(t.Context(), acp.InitializeRequest{ProtocolVersion: acp.ProtocolVersionNumber}))(t)
	return e
}

func (e *editor) RequestPermission(ctx context.Context, p acp.RequestPermissionRequest) (acp.RequestPermissionResponse, error) {
	choice, withdrawn := make(chan acp.PermissionOptionId, 1), make(chan struct{})
	e.dialogs <- dialog{p, choice, withdrawn}
	select {
	case option := <-choice:
		return acp.RequestPermissionResponse{Outcome: acp.NewRequestPermissionOutcomeSelected(option)}, nil
	case <-ctx.Done():
		close(withdrawn)
		// A click that comes too late must change nothing.
		return acp.RequestPermissionResponse{Outcome: acp.NewRequestPermissionOutcomeSelected(p.Options[0].OptionId)}, nil
	}
}

func (e *editor) SessionUpdate(_ context.Context, p acp.SessionNotification) error {
	e.updates <- p.Update
	return nil
}

// prompt yields the turn's stop reason, or else its error's text.
func (e *editor) prompt(id acp.SessionId, text string) <-chan acp.StopReason {
	end := make(chan acp.StopReason, 1)
	go func() {
		response, err := e.agent.Prompt(e.t.Context(), acp.PromptRequest{SessionId: id, Prompt: []acp.ContentBlock{acp.TextBlock(text)}})
		if err != nil {
			response.StopReason = acp.StopReason(err.Error())
		}
		end <- response.StopReason
	}()
	return end
}

func (e *editor) await(wanted func(acp.SessionUpdate) bool) {
	e.t.Helper()
	for update := next(e.t, e.updates); !wanted(update); {
		update = next(e.t, e.updates)
	}
}

func (e *editor) awaitMode(mode acp.SessionModeId) {
	e.t.Helper()
	e.await(func(u acp.SessionUpdate) bool {
		return u.CurrentModeUpdate != nil && u.CurrentModeUpdate.CurrentModeId == mode
	})
}

// elsewhere returns a session as another host on the directory has it.
func elsewhere(t *testing.T, dir string, id acp.SessionId) *turnstile.Session {
	store := must(embedded.Open(t.Context(), dir))(t)
	t.Cleanup(func() { check(t, store.Close()) })
	host := must(turnstile.New(store, turnstile.WithActor(operator)))(t)
	t.Cleanup(func() { check(t, host.Close()) })
	return host.Session(string(id))
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("no %T came", value)
	}
	return value
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
