package projections_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// keptRoll is a roll that keeps its cursor. It is a Checkpointer too, as one is that
// was written before it could.
type keptRoll struct {
	roll
	cursor eventlog.Cursor
	// flaky fails every other load, and each Apply after it has taken effect.
	flaky bool
	loads int
}

var errLost = errors.New("the connection was lost")

func (k *keptRoll) LoadCursor(context.Context) (eventlog.Cursor, error) {
	k.loads++
	if k.flaky && k.loads%2 == 1 {
		return eventlog.Cursor{}, errLost
	}
	return k.cursor, nil
}

func (k *keptRoll) Reset(context.Context) error {
	k.all, k.cursor = "", eventlog.Cursor{}
	return nil
}

func (k *keptRoll) Apply(ctx context.Context, event fsm.Event) error {
	k.cursor = projections.CursorOf(ctx)
	if err := k.roll.Apply(ctx, event); err != nil || !k.flaky {
		return err
	}
	return errLost
}

func TestAKeptCursorDecidesWhereAProjectionResumes(t *testing.T) {
	onEachLog(t, func(t *testing.T, log eventlog.Log) {
		write(t, log, "ab")
		catchUp(t, log, projections.Config{}, &roll{name: "roll"})
		view := &keptRoll{roll: roll{name: "roll", all: "stale"}}
		catchUp(t, log, projections.Config{}, view)
		view.check(t, "ab", "ab")

		write(t, log, "c")
		catchUp(t, log, projections.Config{}, view, &roll{name: "from zero"})
		view.check(t, "abc", "abc")
		catchUp(t, log, projections.Config{FromZero: true}, view)
		view.check(t, "abc", "abcabc")
	})
}

func TestAnEventCountsOnceThoughItsAcknowledgementIsLost(t *testing.T) {
	onEachLog(t, func(t *testing.T, log eventlog.Log) {
		write(t, log, "abc")
		view := &keptRoll{flaky: true}
		catchUp(t, log, projections.Config{}, view)
		view.check(t, "abc", "abc")
	})
}

func TestAKeptCursorThatCannotBeTrustedIsRefusedAndItsDataStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memlog.New()
		write(t, log, "a")
		for _, c := range []struct {
			cursor eventlog.Cursor
			config projections.Config
			want   error
		}{
			{eventlog.CursorAt(memlog.New(), 1), projections.Config{}, eventlog.ErrForeignCursor},
			{eventlog.CursorAt(log, 9), projections.Config{}, eventlog.ErrCorrupt},
			{eventlog.CursorAt(log, 1), projections.Config{IsolateDamaged: true}, eventlog.ErrInvalid},
		} {
			view := &keptRoll{roll: roll{all: "kept"}, cursor: c.cursor}
			runner := projections.Start(log, c.config, view)
			if err := errors.Join(runner.Sync(t.Context()), runner.Close()); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
			view.check(t, "kept", "")
		}
	})
}
