// Package proctree runs a process so that it can be ended with all its children.
package proctree

import (
	"os/exec"
	"runtime"
	"time"
)

// Tree is a process and whatever it starts.
type Tree struct {
	cmd    *exec.Cmd
	group  group
	exited chan struct{}
}

// Start starts a command. The caller must call [Tree.End], and not cmd.Wait.
func Start(cmd *exec.Cmd) (*Tree, error) {
	t := &Tree{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals a child when the thread that started it ends, so that thread
		// must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		t.group, err = start(cmd)
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState has all that matters.
			close(t.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return t, nil
}

// Exited is closed when the first process has exited. Its children may live on.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

// End asks all processes to stop, kills those that are left after a grace, and
// returns the first one's status as a shell would.
func (t *Tree) End(grace time.Duration) int {
	t.group.interrupt()
	for deadline := time.Now().Add(grace); t.group.alive() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	t.group.kill()
	_ = t.cmd.Process.Kill() // It may have left its group, and fails if it has exited.
	<-t.exited
	return status(t.cmd.ProcessState)
}
