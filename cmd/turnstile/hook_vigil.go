package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"

	"github.com/turnstile/turnstile/adapters/hook"
)

// mournFlag makes a hook's command line that of its vigil.
const mournFlag = "after-exit"

var errAgentGone = errors.New("the agent is gone")

// vigil is a process that ends the request of a waiting hook if that is killed, which
// is how Codex ends it.
type vigil struct {
	process *exec.Cmd
	// lifeline closes when this process ends, in any way.
	lifeline io.WriteCloser
}

// keepVigil also ends the wait once nobody is left to read the reply. It returns nil if
// there is no vigil; the request then ends with the turn, or at its deadline.
func (a *app) keepVigil(event hook.Event, stop context.CancelCauseFunc) *vigil {
	if stdout, ok := a.stdout.(*os.File); ok {
		go func() { // It lasts as long as the process.
			if awaitReaderGone(stdout) {
				stop(errAgentGone)
			}
		}()
	}
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	// It gets none of this process's output, whose end the agent waits for.
	v := &vigil{process: exec.Command(self, append(os.Args[1:], "--"+mournFlag)...)}
	v.process.SysProcAttr = outsideGroup()
	v.lifeline, err = v.process.StdinPipe()
	if err != nil || v.process.Start() != nil {
		return nil
	}
	_ = json.NewEncoder(v.lifeline).Encode(event) // One that cannot read does nothing.
	return v
}

// dismiss ends the vigil of a hook whose request has ended.
func (v *vigil) dismiss() {
	if v != nil {
		_ = v.process.Process.Kill() // It may have ended.
		_ = v.process.Wait()
	}
}

// mourn is the vigil itself. A signal for the hook's whole tree does not keep it from its job.
func (a *app) mourn(ctx context.Context, h *hook.Hook) error {
	ctx = context.WithoutCancel(ctx)
	text, err := io.ReadAll(a.stdin)
	var event hook.Event
	if err := errors.Join(err, json.Unmarshal(text, &event)); err != nil {
		return err
	}
	closeStore, err := a.connectHook(ctx, h, giveUp)
	if err != nil {
		return err
	}
	return errors.Join(h.Leave(ctx, event), closeStore())
}
