//go:build linux || darwin

package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnstile/turnstile/eventlog"
)

func init() {
	roles["purge without room"] = purgeWithoutRoom
	roles["hold without room"] = holdWithoutRoom
}

// stopGrowth keeps this process from adding to the log's block, as a full disk does.
func stopGrowth() (undo func() error, err error) {
	var before syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before); err != nil {
		return nil, err
	}
	info, err := os.Stat(filepath.Join(os.Args[1], logDir, block))
	if err != nil {
		return nil, err
	}
	undo = func() error { return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before) }
	return undo, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(info.Size()) + 40, Max: before.Max})
}

func purgeWithoutRoom(log eventlog.Log, session string) error {
	undo, err := stopGrowth()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	for _, err := range []error{log.Purge(ctx, session, 5), log.Bucket(eventlog.Snapshots).Delete(ctx, "a")} {
		if !errors.Is(err, eventlog.ErrUnavailable) || !strings.Contains(err.Error(), "make room") {
			return errors.Join(errors.New("it was not refused for lack of room"), err)
		}
	}
	if err := undo(); err != nil {
		return err
	}
	return log.Purge(ctx, session, 3)
}

func TestAPurgeDoesNotStartWithoutRoom(t *testing.T) {
	t.Parallel()
	dir, ids := closedStore(t)
	start(t, "purge without room", dir, "s").finish(t)
	if got := history(t, open(t, dir), "s"); !slices.Equal(got, ids[2:]) {
		t.Fatalf("got %v, want %v", got, ids[2:])
	}
}

// holdWithoutRoom serves the store until it is told to stop.
func holdWithoutRoom(eventlog.Log, string) error {
	if _, err := stopGrowth(); err != nil {
		return err
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	fmt.Println("holding")
	<-stop
	return nil
}

// Only the holder lacks room here, so the purge starts, as when the disk fills during one.
func TestAHolderWhoseServerIsStuckStillEnds(t *testing.T) {
	t.Parallel()
	dir, ids := closedStore(t)
	holder := start(t, "hold without room", dir, "s")
	holder.read(1)
	log := open(t, dir)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_ = log.Purge(ctx, "s", 5) // It may fail in any way, or be finished by the next holder.

	ok(t, holder.Process.Signal(syscall.SIGTERM))
	_ = holder.Wait() // It fails if it had to leave the server behind.
	ok(t, log.Purge(t.Context(), "s", 5))
	if got := history(t, log, "s"); !slices.Equal(got, ids[4:]) {
		t.Fatalf("got %v, want %v", got, ids[4:])
	}
}
