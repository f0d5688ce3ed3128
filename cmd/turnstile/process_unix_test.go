//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func (s shell) process(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), sure(os.Executable()), args...)
	cmd.Env, cmd.Stderr = []string{asProgram + "=1"}, &bytes.Buffer{}
	for name, value := range s.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// following starts log --follow, and returns once it holds the store.
func (s shell) following() *exec.Cmd {
	cmd := s.process("log", "--follow")
	stdout := sure(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = cmd.Wait() })
	sure(bufio.NewReader(stdout).ReadString('\n'))
	return cmd
}

func TestAClosedPipeEndsQuietly(t *testing.T) {
	sh := newShell(t).load(modeLine("s", "plan"))
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	for _, args := range [][]string{{"sessions"}, {"log", "--follow"}, {"export"}} {
		cmd := sh.process(args...)
		cmd.Stdout = writer
		if err := cmd.Run(); err != nil || fmt.Sprint(cmd.Stderr) != "" {
			t.Errorf("%q: %v, %s", args, err, cmd.Stderr)
		}
	}
}

func TestASignalEndsAFollowInGoodOrder(t *testing.T) {
	cmd := newShell(t).load(modeLine("s", "plan")).following()
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v: %s", err, cmd.Stderr)
	}
}

func TestAFrozenHolderIsNamed(t *testing.T) {
	t.Parallel()
	sh := newShell(t).load(modeLine("s", "plan"))
	holder := sh.following()
	if err := holder.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	var status syscall.WaitStatus
	sure(syscall.Wait4(holder.Process.Pid, &status, syscall.WUNTRACED, nil))
	sh.fails(exitFailed, fmt.Sprint(holder.Process.Pid), "pending")
}
