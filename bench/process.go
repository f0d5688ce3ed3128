package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/turnstile/turnstile/eventlog/embedded"
)

// roleVariable is set when this program is started as one of its own helper
// processes. The first argument then names the role.
const roleVariable = "BENCH_ROLE"

func playRole(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "agent":
		return playAgent(os.Stdin, os.Stdout)
	case len(args) > 1 && args[0] == "relay":
		return playRelay(ctx, args[1:])
	case len(args) == 2 && args[0] == "hold":
		return playHolder(ctx, args[1])
	}
	return fmt.Errorf("%q names no role; unset %s", args, roleVariable)
}

// child is a process, and the pipes to it.
type child struct {
	in  io.WriteCloser
	out *bufio.Reader
}

// spawn starts a process that ends when its input does.
func (t *trial) spawn(ctx context.Context, program string, args ...string) (*child, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"=1"), os.Stderr
	c, err := start(cmd)
	if err == nil {
		t.onClose(func() error { return errors.Join(c.in.Close(), cmd.Wait()) })
	}
	return c, err
}

func start(cmd *exec.Cmd) (*child, error) {
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &child{in, bufio.NewReaderSize(out, bufferBytes)}, cmd.Start()
}

// output runs a command, and puts what it wrote to stderr into its error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

// turnstileBinary builds the command line, once in a run. It is built in the main
// module, whose requirements are the ones that it ships with.
func (b *bench) turnstileBinary(ctx context.Context) (string, error) {
	if b.binary != "" {
		return b.binary, nil
	}
	root, err := output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/turnstile/turnstile"))
	if err != nil {
		return "", err
	}
	binary, err := filepath.Abs(filepath.Join(b.dir, "turnstile.exe"))
	if err != nil {
		return "", err
	}
	if _, err := output(exec.CommandContext(ctx, "go", "build", "-C", string(bytes.TrimSpace(root)), "-o", binary, "./cmd/turnstile")); err != nil {
		return "", err
	}
	b.binary = binary
	return binary, nil
}

// openAsGuest opens a store whose server runs in another process, so that the
// server's caches are no part of this one's heap.
func (t *trial) openAsGuest(ctx context.Context, dir string) (*embedded.Log, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	holder, err := t.spawn(ctx, self, "hold", dir)
	if err != nil {
		return nil, err
	}
	if _, err := holder.out.ReadString('\n'); err != nil {
		return nil, fmt.Errorf("the store's holder did not start: %w", err)
	}
	return t.openStore(ctx, dir)
}

func (t *trial) newStoreAsGuest(ctx context.Context) (*embedded.Log, error) {
	dir, err := t.tempDir()
	if err != nil {
		return nil, err
	}
	return t.openAsGuest(ctx, dir)
}

func playHolder(ctx context.Context, dir string) error {
	log, err := embedded.Open(ctx, dir)
	if err != nil {
		return err
	}
	fmt.Println("holding")
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, log.Close())
}
