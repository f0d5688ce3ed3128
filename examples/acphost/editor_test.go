package main

import (
	"bufio"
	"context"
	"io"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/acp-go-sdk"
	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
)

const (
	beTheHost = "BE_THE_HOST"
	patience  = time.Minute
)

// agentProgram is examples/agent, built once for all tests.
var agentProgram string

func TestMain(m *testing.M) {
	if os.Getenv(beTheHost) != "" {
		main()
	}
	dir, err := os.MkdirTemp("", "acphost")
	if err != nil {
		log.Fatal(err)
	}
	remove := func(status int) {
		_ = os.RemoveAll(dir) // It is only a temporary directory.
		os.Exit(status)
	}
	agentProgram = filepath.Join(dir, "agent.exe")
	if out, err := exec.Command("go", "build", "-o", agentProgram, "../agent").CombinedOutput(); err != nil {
		log.Printf("build the agent: %v\n%s", err, out)
		remove(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(remove))
}

// editor is the SDK's client, on a host process with an agent process behind it.
type editor struct {
	acp.Client // The agent calls no other method.
	t          *testing.T
	agent      *acp.ClientSideConnection
	process    *exec.Cmd
	stdin      io.Closer
	dialogs    chan dialog
	// reports is closed when both processes have ended.
	reports chan string
}

type dialog struct {
	choose    chan<- acp.PermissionOptionId
	withdrawn <-chan struct{}
}

func startEditor(t *testing.T, dir, agentDir string) *editor {
	e := &editor{t: t, dialogs: make(chan dialog, 16), reports: make(chan string, 16)}
	e.process = exec.Command(must(os.Executable())(t), "-dir", dir, "--", agentProgram, "-dir", agentDir)
	e.process.Env = append(os.Environ(), beTheHost+"=1")
	stdin, stdout, stderr := must(e.process.StdinPipe())(t), must(e.process.StdoutPipe())(t), must(e.process.StderrPipe())(t)
	e.stdin = stdin
	check(t, e.process.Start())
	t.Cleanup(func() { e.quit() })
	go func() {
		defer close(e.reports)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			t.Log(lines.Text())
			if _, report, ok := strings.Cut(lines.Text(), `msg="waiting for an answer" `); ok {
				e.reports <- report
			}
		}
	}()
	e.agent = acp.NewClientSideConnection(e, stdin, stdout)
	e.agent.SetLogger(slog.New(slog.DiscardHandler))
	must(e.agent.Initialize(t.Context(), acp.InitializeRequest{ProtocolVersion: acp.ProtocolVersionNumber}))(t)
	return e
}

// quit waits for both processes, and returns the host's status. It can be repeated.
func (e *editor) quit() int {
	_ = e.stdin.Close()
	for report := range e.reports {
		e.t.Errorf("unexpected report: %s", report)
	}
	_ = e.process.Wait()
	return e.process.ProcessState.ExitCode()
}

func (e *editor) RequestPermission(ctx context.Context, _ acp.RequestPermissionRequest) (acp.RequestPermissionResponse, error) {
	choice, withdrawn := make(chan acp.PermissionOptionId, 1), make(chan struct{})
	e.dialogs <- dialog{choice, withdrawn}
	select {
	case option := <-choice:
		return acp.RequestPermissionResponse{Outcome: acp.NewRequestPermissionOutcomeSelected(option)}, nil
	case <-ctx.Done():
		close(withdrawn)
		return acp.RequestPermissionResponse{}, ctx.Err()
	}
}

func (e *editor) SessionUpdate(context.Context, acp.SessionNotification) error { return nil }

func (e *editor) newSession(cwd string) acp.SessionId {
	return must(e.agent.NewSession(e.t.Context(), acp.NewSessionRequest{Cwd: cwd, McpServers: []acp.McpServer{}}))(e.t).SessionId
}

// prompt yields when the turn has ended.
func (e *editor) prompt(id acp.SessionId, text string) <-chan error {
	end := make(chan error, 1)
	go func() {
		_, err := e.agent.Prompt(e.t.Context(), acp.PromptRequest{SessionId: id, Prompt: []acp.ContentBlock{acp.TextBlock(text)}})
		end <- err
	}()
	return end
}

// elsewhere returns a session as another host on the directory has it.
func elsewhere(t *testing.T, dir string, id acp.SessionId) *turnstile.Session {
	store := must(embedded.Open(t.Context(), dir))(t)
	t.Cleanup(func() { check(t, store.Close()) })
	host := must(turnstile.New(store, turnstile.WithActor(fsm.Actor{Kind: fsm.ActorUser, ID: "operator"})))(t)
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
