package stdio

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/turnstile/turnstile/internal/proctree"
)

const (
	// killGrace is between asking the agent's processes to stop and killing them.
	killGrace = 2 * time.Second
	// pipeBytes is the most that a process can leave unread in a pipe.
	pipeBytes = 1 << 20
	// nearlyFull is most of what a pipe holds by default.
	nearlyFull = 48 << 10
	// quietFor is how long the output of an agent that has exited may be silent.
	quietFor = 200 * time.Millisecond
)

// Exec starts an agent, and calls run with its standard input and output, which cmd
// must leave unset. It then ends the agent with all its child processes, and returns
// the agent's exit status: 128 plus the signal if one killed it.
func Exec(cmd *exec.Cmd, run func(agent Peer) error) (status int, err error) {
	agent, tree, err := startAgent(cmd)
	if err != nil {
		return -1, fmt.Errorf("start the agent: %w", err)
	}
	end := sync.OnceValue(func() int { return tree.End(killGrace) })
	var reaper sync.WaitGroup
	defer reaper.Wait()
	reaper.Go(func() {
		// A launcher's child may hold the output open after the agent is gone.
		<-tree.Exited()
		agent.output.expire()
		end()
	})
	err = run(Peer{Reader: agent.output, Writer: agent.input})
	select {
	case <-tree.Exited():
	case <-time.After(quietFor): // One that has closed its output is usually about to exit.
	}
	return end(), err
}

type agentPipes struct {
	input  *os.File
	output *lastWords
}

func startAgent(cmd *exec.Cmd) (agentPipes, *proctree.Tree, error) {
	if cmd.Stdin != nil || cmd.Stdout != nil {
		return agentPipes{}, nil, errors.New("the command's Stdin and Stdout are the proxy's to set")
	}
	stdin, input, inErr := os.Pipe()
	output, stdout, outErr := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	var tree *proctree.Tree
	err := cmp.Or(inErr, outErr)
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.WaitDelay = stdin, stdout, cmp.Or(cmd.WaitDelay, quietFor)
		tree, err = proctree.Start(cmd)
	}
	if err != nil {
		closeIfCloser(input)
		closeIfCloser(output)
		return agentPipes{}, nil, err
	}
	return agentPipes{input, &lastWords{pipe: output, expired: make(chan struct{}), left: pipeBytes}}, tree, nil
}

// lastWords reads an agent's output. Once the agent has exited it reads what the
// agent left in the pipe, and then ends, whoever else still holds the pipe.
type lastWords struct {
	pipe    *os.File
	expired chan struct{}
	left    int
	widened bool
}

func (w *lastWords) expire() {
	close(w.expired)
	w.hurry()
}

// hurry does nothing on Windows, where ending the tree closes the pipe.
func (w *lastWords) hurry() { _ = w.pipe.SetReadDeadline(time.Now().Add(quietFor)) }

func (w *lastWords) Read(p []byte) (n int, err error) {
	select {
	case <-w.expired:
		if w.left <= 0 {
			return 0, io.EOF
		}
		w.hurry()
		defer func() { w.left -= n }()
	default:
	}
	n, err = w.pipe.Read(p)
	// An agent that fills its pipe has to wait. Wide pipes count against a limit for each
	// user, so only such an agent gets one.
	if n >= nearlyFull && !w.widened {
		w.widened = true
		widen(w.pipe)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = io.EOF
	}
	return n, err
}

func (w *lastWords) Close() error { return w.pipe.Close() }
