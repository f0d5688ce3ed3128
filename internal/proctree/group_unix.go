//go:build unix

package proctree

import (
	"os"
	"os/exec"
	"syscall"
)

// group is the id of a process group.
type group int

func start(cmd *exec.Cmd) (group, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// A new session is a new group too, and its leader cannot be moved.
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = !cmd.SysProcAttr.Setsid, 0
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return group(cmd.Process.Pid), nil
}

// Signalling fails only when no process is left.
func (g group) interrupt()  { _ = syscall.Kill(-int(g), syscall.SIGTERM) }
func (g group) kill()       { _ = syscall.Kill(-int(g), syscall.SIGKILL) }
func (g group) alive() bool { return syscall.Kill(-int(g), 0) == nil }

func status(state *os.ProcessState) int {
	if wait, ok := state.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return 128 + int(wait.Signal())
	}
	return state.ExitCode()
}
