// Package rig is an ACP editor for the tests of the examples: the SDK's
// client, on a program in a process of its own.
package rig

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"testing"

	"github.com/coder/acp-go-sdk"
)

const asProgram = "RIG_AS_PROGRAM"

// IsProgram reports whether [Start] ran this test binary, whose TestMain should
// then call main.
func IsProgram() bool { return os.Getenv(asProgram) != "" }

// Editor talks to one process, which ends with the test.
type Editor struct {
	acp.Client // The agent calls no other method.

	Agent   *acp.ClientSideConnection
	Dialogs chan Dialog

	t       *testing.T
	process *exec.Cmd
	stdin   io.Closer
	updates chan acp.SessionUpdate
}

// Dialog is a permission request that the editor shows.
type Dialog struct {
	acp.RequestPermissionRequest
	Choose    chan<- acp.PermissionOptionId
	Withdrawn <-chan struct{}
}

// Start runs the test binary as the program, and initializes the connection.
func Start(t *testing.T, stderr io.Writer, args ...string) *Editor {
	e := &Editor{t: t, Dialogs: make(chan Dialog, 16), updates: make(chan acp.SessionUpdate, 256)}
	e.process = exec.CommandContext(t.Context(), Must(os.Executable())(t), args...)
	e.process.Env, e.process.Stderr = append(os.Environ(), asProgram+"=1"), stderr
	stdin, stdout := Must(e.process.StdinPipe())(t), Must(e.process.StdoutPipe())(t)
	e.process.Cancel, e.process.WaitDelay, e.stdin = stdin.Close, Patience, stdin
	Check(t, e.process.Start())
	t.Cleanup(func() {
		if e.Quit() > 1 {
			t.Errorf("the program ended with %v", e.process.ProcessState)
		}
	})
	e.Agent = acp.NewClientSideConnection(e, stdin, stdout)
	e.Agent.SetLogger(slog.New(slog.DiscardHandler))
	Must(e.Agent.Initialize(t.Context(), acp.InitializeRequest{ProtocolVersion: acp.ProtocolVersionNumber}))(t)
	return e
}

// Quit waits for the program and for all that share its stderr, and returns its
// status. It can be repeated.
func (e *Editor) Quit() int {
	_, _ = e.stdin.Close(), e.process.Wait()
	return e.process.ProcessState.ExitCode()
}

// Kill ends the program without warning.
func (e *Editor) Kill() {
	Check(e.t, e.process.Process.Kill())
	e.Quit()
}

// RequestPermission shows a dialog.
func (e *Editor) RequestPermission(ctx context.Context, p acp.RequestPermissionRequest) (acp.RequestPermissionResponse, error) {
	choice, withdrawn := make(chan acp.PermissionOptionId, 1), make(chan struct{})
	e.Dialogs <- Dialog{p, choice, withdrawn}
	select {
	case option := <-choice:
		return acp.RequestPermissionResponse{Outcome: acp.NewRequestPermissionOutcomeSelected(option)}, nil
	case <-ctx.Done():
		close(withdrawn)
		// A click that comes too late must change nothing.
		return acp.RequestPermissionResponse{Outcome: acp.NewRequestPermissionOutcomeSelected(p.Options[0].OptionId)}, nil
	}
}

// SessionUpdate keeps an update for [Editor.Await].
func (e *Editor) SessionUpdate(_ context.Context, p acp.SessionNotification) error {
	e.updates <- p.Update
	return nil
}

// NewSession starts a session in a directory.
func (e *Editor) NewSession(cwd string) acp.NewSessionResponse {
	return Must(e.Agent.NewSession(e.t.Context(), acp.NewSessionRequest{Cwd: cwd, McpServers: []acp.McpServer{}}))(e.t)
}

// Prompt yields the turn's stop reason, or else its error's text.
func (e *Editor) Prompt(id acp.SessionId, text string) <-chan acp.StopReason {
	end := make(chan acp.StopReason, 1)
	go func() {
		response, err := e.Agent.Prompt(e.t.Context(), acp.PromptRequest{SessionId: id, Prompt: []acp.ContentBlock{acp.TextBlock(text)}})
		if err != nil {
			response.StopReason = acp.StopReason(err.Error())
		}
		end <- response.StopReason
	}()
	return end
}

// Await passes over updates until one is wanted.
func (e *Editor) Await(wanted func(acp.SessionUpdate) bool) {
	e.t.Helper()
	for update := Next(e.t, e.updates); !wanted(update); {
		update = Next(e.t, e.updates)
	}
}

// AwaitMode waits until the editor is told of a mode.
func (e *Editor) AwaitMode(mode acp.SessionModeId) {
	e.t.Helper()
	e.Await(func(u acp.SessionUpdate) bool {
		return u.CurrentModeUpdate != nil && u.CurrentModeUpdate.CurrentModeId == mode
	})
}
