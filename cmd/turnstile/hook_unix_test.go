//go:build unix

package main

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func TestTheRequestOfAHookThatIsEndedIsCancelled(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(hook *os.Process, stdout io.Closer) error{
		"terminated":         func(hook *os.Process, _ io.Closer) error { return hook.Signal(syscall.SIGTERM) },
		"killed as a group":  func(hook *os.Process, _ io.Closer) error { return syscall.Kill(-hook.Pid, syscall.SIGKILL) },
		"left by its reader": func(_ *os.Process, stdout io.Closer) error { return stdout.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			session := sh.host().Session("s")
			cmd := sh.process("hook", "codex")
			cmd.Stdin, cmd.SysProcAttr = strings.NewReader(hookEvent("PermissionRequest")), &syscall.SysProcAttr{Setpgid: true}
			stdout := sure(cmd.StdoutPipe())
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			defer func() { _ = cmd.Wait() }()
			for state, err := range session.States(t.Context()) {
				if err != nil {
					t.Fatal(err)
				}
				if resolution, ended := state.Resolution("p1"); ended {
					if resolution.Outcome != fsm.Cancelled {
						t.Errorf("the request is %s", resolution.Outcome)
					}
					return
				}
				if len(state.Pending) > 0 {
					sure(0, end(cmd.Process, stdout))
				}
			}
		})
	}
}
