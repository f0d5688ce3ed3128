//go:build unix

package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/logtest"
)

func TestAFrozenHolderIsNamed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	holder := hold(t, dir)
	log, leaving := open(t, dir), open(t, dir)
	ok(t, holder.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(holder.Process.Pid, &status, syscall.WUNTRACED, nil)
	ok(t, err)

	_, openErr := embedded.Open(t.Context(), dir, embedded.WithTimeout(200*time.Millisecond))
	fails(t, openErr, eventlog.ErrUnavailable)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	commit := logtest.Commit("s", 1, 1)
	_, appendErr := log.Append(ctx, commit, 0)
	fails(t, appendErr, eventlog.ErrUnknownOutcome)
	for _, err := range []error{openErr, appendErr} {
		if pid := fmt.Sprint("pid ", holder.Process.Pid); !strings.Contains(err.Error(), pid) {
			t.Errorf("the error does not name %s: %v", pid, err)
		}
	}
	ok(t, leaving.Close())

	ok(t, holder.Process.Signal(syscall.SIGCONT))
	_, err = log.Append(t.Context(), commit, 0)
	ok(t, err)
	if ids := history(t, log, "s"); !slices.Equal(ids, []string{commit.ID}) {
		t.Fatalf("got %v, want only %s", ids, commit.ID)
	}
}

func init() { roles["fill the disk"] = fillTheDisk }

// fillTheDisk appends under a limit on the size of files until that fails, reads
// while it lasts, and then appends again without the limit.
func fillTheDisk(log eventlog.Log, session string) error {
	var unlimited syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &unlimited); err != nil {
		return err
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 8000, Max: unlimited.Max}); err != nil {
		return err
	}
	var after eventlog.Position
	for version := uint64(1); version < 1000; version++ {
		commit := logtest.Commit(session, version, 1)
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		position, err := log.Append(ctx, commit, after)
		cancel()
		if err == nil {
			after = position
			fmt.Println(commit.ID)
			continue
		}
		if !strings.Contains(err.Error(), syscall.EFBIG.Error()) {
			return fmt.Errorf("the error does not name the cause: %w", err)
		}
		if head, err := log.Head(context.Background()); head != after {
			return errors.Join(fmt.Errorf("the head of the full store is %d, want %d", head, after), err)
		}
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &unlimited); err != nil {
			return err
		}
		fmt.Println(commit.ID)
		_, err = log.Append(context.Background(), commit, after)
		return err
	}
	return errors.New("the disk never filled")
}

func TestAFullDiskFailsClearlyAndRecovers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	acknowledged := start(t, "fill the disk", dir, "s").finish(t)
	if stored := history(t, open(t, dir), "s"); !slices.Equal(stored, acknowledged) {
		t.Fatalf("stored %v, but acknowledged %v", stored, acknowledged)
	}
}
