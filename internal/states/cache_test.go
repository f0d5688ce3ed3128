package states_test

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/states"
)

// demanding is an event that this release may not follow.
type demanding struct{ fsm.SessionInitialized }

func (demanding) MinWriter() int { return eventlog.Format + 1 }

func TestTheCacheNoticesTheWriterThatItsOwnAppendAsksFor(t *testing.T) {
	log := memlog.New()
	defer log.Close()
	cache, err := states.NewCache(log, slog.New(slog.DiscardHandler), 1)
	if err != nil {
		t.Fatal(err)
	}
	appendOne := func(payload fsm.Payload) error {
		at, _ := cache.Cached("s")
		event := fsm.Event{Session: "s", Version: at.State.Version + 1, Time: time.Now(), Data: payload}
		decision := fsm.Decision{Events: []fsm.Event{event}, State: fsm.Evolve(at.State, event)}
		_, err := cache.Append(t.Context(), at, event.Actor, decision)
		return err
	}
	if err := appendOne(demanding{}); err != nil {
		t.Fatal(err)
	}
	if err := appendOne(fsm.TurnStarted{}); !errors.Is(err, states.ErrTooOld) {
		t.Fatalf("the next append gave %v", err)
	}
}
