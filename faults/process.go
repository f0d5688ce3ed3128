package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"
)

// roleVariable makes this program a node, a host or an eraser. It holds a [role] as JSON.
const roleVariable = "TURNSTILE_FAULTS_ROLE"

// role is what a child process is to be.
type role struct {
	Node   *nodeConfig
	Host   *hostConfig
	Eraser *eraserConfig
}

// playRole runs this process as a child and ends it, unless it is no child.
func playRole() {
	text, isChild := os.LookupEnv(roleVariable)
	if !isChild {
		return
	}
	// A child takes orders on its standard input, and does not outlive its parent.
	orders := make(chan string, 8)
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- lines.Text()
		}
		os.Exit(1)
	}()
	var r role
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case r.Node != nil:
		err = runNode(*r.Node)
	case r.Host != nil:
		err = runHost(*r.Host, orders)
	case r.Eraser != nil:
		err = runEraser(*r.Eraser)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// process is a child. What it prints goes to NAME.jsonl, and its errors to NAME.log.
type process struct {
	name   string
	cmd    *exec.Cmd
	orders io.Writer
	// replies has the lines that are not JSON objects, which are for the parent.
	replies chan string
	killed  atomic.Bool
	exited  chan struct{}
	err     error // set before exited closes
}

func startProcess(dir, name string, r role) (*process, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	stderr, err := os.Create(filepath.Join(dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	p := &process{name: name, cmd: exec.Command(program), replies: make(chan string, 8), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), roleVariable+"="+string(text)), stderr
	if p.orders, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		p.err = errors.Join(p.collect(stdout, filepath.Join(dir, name+".jsonl")), p.cmd.Wait())
	}()
	return p, nil
}

// collect drops a last line that a kill has cut short.
func (p *process) collect(stdout io.Reader, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	in, out := bufio.NewReader(stdout), bufio.NewWriter(file)
	for {
		line, err := in.ReadBytes('\n')
		switch {
		case err != nil:
			return errors.Join(out.Flush(), file.Close())
		case line[0] == '{':
			_, _ = out.Write(line) // Flush returns any error.
		default:
			p.replies <- string(line[:len(line)-1])
		}
	}
}

// order sends a line. If the process has gone, waiting for its reply says so.
func (p *process) order(line string) { _, _ = fmt.Fprintln(p.orders, line) }

func (p *process) reply(ctx context.Context, patience time.Duration) (string, error) {
	select {
	case line := <-p.replies:
		return line, nil
	case <-p.exited:
		if len(p.replies) > 0 {
			return <-p.replies, nil
		}
		return "", errors.Join(fmt.Errorf("%s has exited; see %[1]s.log", p.name), p.err)
	case <-time.After(patience):
		return "", fmt.Errorf("%s did not reply within %v", p.name, patience)
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// kill is kill -9. It returns an error if the process had failed by itself.
func (p *process) kill() error {
	if p.killed.Swap(true) {
		return nil
	}
	select {
	case <-p.exited:
		if p.err != nil {
			return fmt.Errorf("%s failed; see %[1]s.log: %w", p.name, p.err)
		}
	default:
		_ = p.cmd.Process.Kill() // It fails only if the process has just ended.
		<-p.exited
	}
	return nil
}
