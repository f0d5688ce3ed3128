package embedded_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/logtest"
)

// roleVariable makes the test binary play a process that uses a store.
const roleVariable = "EMBEDDED_TEST_ROLE"

// roles print a line for each thing that the test may rely on.
var roles = map[string]func(log eventlog.Log, session string) error{
	"hold": func(eventlog.Log, string) error {
		fmt.Println("holding")
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	},
	"add one": func(log eventlog.Log, session string) error {
		for {
			var newest eventlog.Commit
			for commit, err := range log.Read(context.Background(), session, 0) {
				if newest = commit; err != nil {
					return err
				}
			}
			commit := logtest.Commit(session, newest.Version+1, 1)
			if _, err := log.Append(context.Background(), commit, newest.Position); !errors.Is(err, eventlog.ErrConflict) {
				fmt.Println(commit.ID)
				return err
			}
		}
	},
	// Enough sessions that their appends go in batches.
	"write": func(log eventlog.Log, session string) error { return crowd(log, session, 40, 50, os.Stdout) },
}

// crowd appends to many sessions at once, and prints each acknowledgement.
func crowd(log eventlog.Log, name string, sessions, commits int, out io.Writer) error {
	errs := make([]error, sessions)
	var writing sync.WaitGroup
	for i := range errs {
		writing.Go(func() {
			var after eventlog.Position
			for version := 1; version <= commits && errs[i] == nil; version++ {
				commit := logtest.Commit(fmt.Sprint(name, "/", i), uint64(version), 1)
				after, errs[i] = log.Append(context.Background(), commit, after)
				if errs[i] == nil {
					fmt.Fprintln(out, commit.ID, after)
				}
			}
		})
	}
	writing.Wait()
	return errors.Join(errs...)
}

func play(role, dir, session string) error {
	log, err := embedded.Open(context.Background(), dir, patient())
	if err != nil {
		return err
	}
	return errors.Join(roles[role](log, session), log.Close())
}

type process struct {
	*exec.Cmd
	lines  *bufio.Scanner
	stderr bytes.Buffer
}

func roleEnv(role string) []string {
	return append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
}

func start(t *testing.T, role, dir, session string) *process {
	t.Helper()
	p := &process{Cmd: exec.Command(os.Args[0], dir, session)}
	p.Env, p.Stderr = roleEnv(role), &p.stderr
	_, err := p.StdinPipe()
	ok(t, err)
	stdout, err := p.StdoutPipe()
	ok(t, err)
	p.lines = bufio.NewScanner(stdout)
	ok(t, p.Start())
	t.Cleanup(func() { p.kill() })
	return p
}

// hold returns a process that runs the server of dir.
func hold(t *testing.T, dir string) *process {
	t.Helper()
	p := start(t, "hold", dir, "")
	if len(p.read(1)) == 0 {
		p.finish(t)
	}
	return p
}

// read returns the next n lines, or all if n is negative.
func (p *process) read(n int) (lines []string) {
	for len(lines) != n && p.lines.Scan() {
		lines = append(lines, p.lines.Text())
	}
	return lines
}

// kill ends the process without warning, and returns its unread lines.
func (p *process) kill() []string {
	_ = p.Process.Kill() // it may have ended already
	lines := p.read(-1)
	_ = p.Wait() // it was killed
	return lines
}

func (p *process) finish(t *testing.T) []string {
	t.Helper()
	lines := p.read(-1)
	if err := p.Wait(); err != nil || p.stderr.Len() > 0 {
		t.Fatalf("a process ended with %v: %s", err, &p.stderr)
	}
	return lines
}

func TestManyShortLivedProcessesShareAStore(t *testing.T) {
	dir := t.TempDir()
	var processes []*process
	for range 24 {
		processes = append(processes, start(t, "add one", dir, "s"))
	}
	var acknowledged []string
	for _, p := range processes {
		acknowledged = append(acknowledged, p.finish(t)...)
	}
	stored := history(t, open(t, dir), "s")
	if slices.Sort(stored); !slices.Equal(stored, slices.Sorted(slices.Values(acknowledged))) {
		t.Fatalf("stored %v, but acknowledged %v", stored, acknowledged)
	}
}

func TestKillingHoldersLosesAndDoublesNothing(t *testing.T) {
	dir := t.TempDir()
	alive := map[int]*process{}
	var acknowledged []string
	for i := range 5 {
		p := start(t, "write", dir, fmt.Sprint("p", i))
		alive[p.Process.Pid], acknowledged = p, append(acknowledged, p.read(100)...)
		if pid := addressOf(t, dir).PID; i > 0 && alive[pid] != nil {
			acknowledged = append(acknowledged, alive[pid].kill()...)
			delete(alive, pid)
		}
	}
	if len(alive) == 5 {
		t.Fatal("no holder was killed")
	}
	var mu sync.Mutex
	var finishing sync.WaitGroup
	for _, p := range alive {
		finishing.Go(func() {
			lines := p.read(-1)
			mu.Lock()
			defer mu.Unlock()
			acknowledged = append(acknowledged, lines...)
		})
	}
	finishing.Wait()
	for _, p := range alive {
		p.finish(t)
	}

	expectOnce(t, open(t, dir), acknowledged)
}

// expectOnce checks that a log has each commit that a [crowd] has printed, and none twice.
func expectOnce(t *testing.T, log eventlog.Log, acknowledged []string) {
	t.Helper()
	head, err := log.Head(t.Context())
	ok(t, err)
	stored, versions := map[string]bool{}, map[string]uint64{}
	for commit, err := range log.Follow(t.Context(), 0, nil) {
		ok(t, err)
		if versions[commit.Session]++; commit.Version != versions[commit.Session] {
			t.Fatalf("%s has version %d in place of %d", commit.Session, commit.Version, versions[commit.Session])
		}
		if stored[fmt.Sprint(commit.ID, " ", commit.Position)] = true; commit.Position == head {
			break
		}
	}
	if lost := slices.DeleteFunc(acknowledged, func(line string) bool { return stored[line] }); len(lost) > 0 {
		t.Fatalf("lost: %s", strings.Join(lost, ", "))
	}
}
