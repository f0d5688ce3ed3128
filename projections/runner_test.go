package projections_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/fsmtest"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

func TestMain(m *testing.M) {
	fsmtest.Seed()
	goleak.VerifyTestMain(m)
}

func onEachLog(t *testing.T, test func(*testing.T, eventlog.Log)) {
	t.Run("memlog", func(t *testing.T) { test(t, memlog.New()) })
	t.Run("embedded", func(t *testing.T) {
		log, err := embedded.Open(t.Context(), t.TempDir())
		testkit.OK(t, err)
		test(t, log)
		testkit.OK(t, log.Close())
	})
}

// write creates a session of one event for each id, and returns the last position.
func write(t *testing.T, log eventlog.Log, ids string) eventlog.Position {
	t.Helper()
	host, err := turnstile.New(log, turnstile.WithoutSweep())
	testkit.OK(t, err)
	var result turnstile.Result
	for _, id := range ids {
		result, err = host.Session(string(id)).Do(t.Context(), fsm.Init{})
		testkit.OK(t, err)
	}
	testkit.OK(t, host.Close())
	return result.Position
}

// roll is a projection that lists the session of each event.
type roll struct {
	name    string
	before  func(fsm.Event) error
	all     string
	applied string // in this run
}

func (r *roll) Name() string                { return r.name }
func (r *roll) Checkpoint() ([]byte, error) { return []byte(r.all), nil }

func (r *roll) Restore(data []byte) error {
	r.all = string(data)
	return nil
}

func (r *roll) Apply(_ context.Context, event fsm.Event) error {
	if r.before != nil {
		if err := r.before(event); err != nil {
			return err
		}
	}
	r.all, r.applied = r.all+event.Session, r.applied+event.Session
	return nil
}

func (r *roll) check(t *testing.T, all, applied string) {
	t.Helper()
	if r.all != all || r.applied != applied {
		t.Fatalf("%s holds %q and was fed %q, want %q and %q", r.name, r.all, r.applied, all, applied)
	}
}

// catchUp runs projections to the head of the log.
func catchUp(t testkit.Failer, log eventlog.Log, config projections.Config, views ...projections.Projection) {
	t.Helper()
	runner := projections.Start(log, config, views...)
	testkit.OK(t, errors.Join(runner.Sync(context.Background()), runner.Close()))
}

func TestEachProjectionResumesFromItsOwnCheckpoint(t *testing.T) {
	onEachLog(t, func(t *testing.T, log eventlog.Log) {
		write(t, log, "ab")
		catchUp(t, log, projections.Config{}, &roll{name: "old"})
		write(t, log, "c")
		old, fresh := &roll{name: "old"}, &roll{name: "new"}
		catchUp(t, log, projections.Config{}, old, fresh)
		old.check(t, "abc", "c")
		fresh.check(t, "abc", "abc")

		rebuilt := &roll{name: "old", all: "stale"}
		catchUp(t, log, projections.Config{FromZero: true}, rebuilt)
		rebuilt.check(t, "abc", "abc")
	})
}

func TestADamagedOrForeignCheckpointIsIgnored(t *testing.T) {
	onEachLog(t, func(t *testing.T, log eventlog.Log) {
		const key = "h/roll"
		stored := func(log eventlog.Log, ids string) []byte {
			write(t, log, ids)
			catchUp(t, log, projections.Config{}, &roll{name: "roll"})
			value, _, err := log.Bucket(eventlog.Checkpoints).Get(t.Context(), key)
			testkit.OK(t, err)
			return value
		}
		good, bucket := stored(log, "abc"), log.Bucket(eventlog.Checkpoints)
		for _, value := range [][]byte{[]byte("{}"), good[:len(good)-1], []byte(strings.TrimSuffix(string(good), "c") + "x"), stored(memlog.New(), "xy")} {
			_, revision, err := bucket.Get(t.Context(), key)
			testkit.OK(t, err)
			_, err = bucket.Put(t.Context(), key, value, revision)
			testkit.OK(t, err)
			view := &roll{name: "roll"}
			catchUp(t, log, projections.Config{}, view)
			view.check(t, "abc", "abc")
		}
	})
}

func TestACheckpointAheadOfTheLogIsAnErrorUntilARebuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memlog.New()
		write(t, log, "a")
		store := checkpoint.Store{Log: log, Bucket: eventlog.Checkpoints, Version: "1"}
		testkit.OK(t, store.Save(t.Context(), "roll", eventlog.CursorAt(log, 3), []byte("abc")))
		runner := projections.Start(log, projections.Config{}, &roll{name: "roll"})
		if err := errors.Join(runner.Sync(t.Context()), runner.Close()); !errors.Is(err, eventlog.ErrCorrupt) {
			t.Fatalf("got %v", err)
		}
		catchUp(t, log, projections.Config{FromZero: true}, &roll{name: "roll"})
		view := &roll{name: "roll"}
		catchUp(t, log, projections.Config{}, view)
		view.check(t, "a", "")
	})
}

func TestAFailingHandlerIsReportedAndRetriedButNeverSkipped(t *testing.T) {
	onEachLog(t, func(t *testing.T, log eventlog.Log) {
		failures := 0
		steady, flaky := &roll{name: "steady"}, &roll{name: "flaky", before: func(event fsm.Event) error {
			if event.Session != "b" {
				return nil
			}
			if failures++; failures == 1 {
				return errors.New("the database is down")
			} else if failures == 2 {
				panic("a bug")
			}
			return nil
		}}
		var reports []error
		runner := projections.Start(log, projections.Config{OnError: func(err error) { reports = append(reports, err) }}, steady, flaky)
		testkit.OK(t, runner.Wait(t.Context(), write(t, log, "abc")))
		testkit.OK(t, runner.Close())
		steady.check(t, "abc", "abc")
		flaky.check(t, "abc", "abc")
		const where = `projection flaky: version 1 of session "b": `
		if got := fmt.Sprint(reports); got != "["+where+"the database is down "+where+"panic: a bug]" {
			t.Fatalf("reported %s", got)
		}
	})
}

func TestWaitSaysWhatIsInTheWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, errDown := memlog.New(), errors.New("down")
		position := write(t, log, "a")
		runner := projections.Start(log, projections.Config{}, &roll{name: "roll", before: func(fsm.Event) error { return errDown }})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := runner.Wait(ctx, position); !errors.Is(err, errDown) || !errors.Is(err, context.DeadlineExceeded) || runner.Err() != nil {
			t.Fatalf("got %v", err)
		}
		testkit.OK(t, runner.Close())
		if err := runner.Wait(t.Context(), position); !errors.Is(err, projections.ErrStopped) || runner.Position() != 0 {
			t.Fatalf("got %v", err)
		}
	})
}

func TestDamageStopsARunnerUnlessItIsToBeSkipped(t *testing.T) {
	log := testkit.Rotten(memlog.New(), 2)
	write(t, log, "abc")
	var reports atomic.Int32
	config := projections.Config{OnError: func(error) { reports.Add(1) }}
	runner := projections.Start(log, config, &roll{name: "strict"})
	if err := runner.Sync(t.Context()); !errors.Is(err, eventlog.ErrCorrupt) || !errors.Is(runner.Err(), eventlog.ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
	testkit.OK(t, runner.Close())

	lenient := &roll{name: "lenient"}
	config.SkipDamaged = true
	catchUp(t, log, config, lenient)
	if lenient.check(t, "ac", "ac"); reports.Load() != 2 {
		t.Fatalf("%d reports", reports.Load())
	}
}

func TestAListThatSkippedDamageLeavesNoCheckpointForHosts(t *testing.T) {
	log := testkit.Rotten(memlog.New(), 2)
	write(t, log, "abc")
	catchUp(t, log, projections.Config{SkipDamaged: true}, &projections.Sessions{})
	runner := projections.Start(log, projections.Config{IsolateDamaged: true}, &projections.Sessions{})
	testkit.OK(t, errors.Join(runner.Sync(t.Context()), runner.Close()))
	if got := fmt.Sprint(runner.Damaged()); got != "[{b 2 rot}]" {
		t.Fatalf("the damage is %s", got)
	}
}
