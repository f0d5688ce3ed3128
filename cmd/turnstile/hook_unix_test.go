//go:build unix

package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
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
			cmd := sh.process("hook", "codex")
			cmd.Stdin, cmd.SysProcAttr = strings.NewReader(hookEvent("PermissionRequest")), &syscall.SysProcAttr{Setpgid: true}
			cmd.Stderr = nil
			stdout, stderr := sure(cmd.StdoutPipe()), sure(cmd.StderrPipe())
			// The hook's vigil inherits this pipe too, so its end is that of both.
			ended, running, err := os.Pipe()
			cmd.ExtraFiles = []*os.File{sure(running, err)}
			defer ended.Close()
			sure(0, errors.Join(cmd.Start(), running.Close()))
			sure(bufio.NewReader(stderr).ReadString('\n')) // It says that it waits.
			sure(0, end(cmd.Process, stdout))
			sure(io.ReadAll(ended))
			_ = cmd.Wait()
			sh.ok("audit", "s").prints("cancelled")
		})
	}
}
