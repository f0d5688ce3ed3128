package acp_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

func TestADrainLetsTheTurnFinishAndTakesNoPrompt(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.beginTurn()
		dialog := r.ask("1")
		drained := make(chan error, 1)
		go func() { drained <- r.own.Drain(w.Context()) }()
		w.wait(time.Minute)
		r.editor.say(prompt("51"))
		equal(t, strings.Contains(r.editor.hears("error 51")[0].Raw, "shutting down"), true)
		r.editor.say(click(dialog, "yes"))
		r.agent.hears("reply 1 yes")
		w.wait(time.Minute)
		equal(t, len(drained), 0)
		r.agent.say(reply("50", `{"stopReason":"end_turn"}`))
		w.must(<-drained)
		r.editor.first("reply 50 end_turn")
	})
}

func TestAShutdownAnswersOpenPromptsAndNamesTheHost(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.beginTurn()
		r.ask("1")
		r.shutDown()
		equal(t, errors.Is(<-r.done, context.Canceled), true)
		r.editor.hears("$/cancel_request", "error 50")
		entry := testkit.Must(w.remote.Audit(w.Context()))[0]
		equal(t, entry.Actor, r.own.Actor().String())
		equal(t, strings.Contains(entry.Reason, "was shut down"), true)
	})
}

func TestAShutdownEndsATurnOfVersion2(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{version: 2}).create(modes("ask"))
		r.beginTurn()
		r.agent.say(reply("50", `{}`), update("state_update", `"state":"running"`))
		r.editor.take(2)
		r.shutDown()
		equal(t, errors.Is(<-r.done, context.Canceled), true)
		equal(t, r.editor.hears("session/update state_update")[0].Get("params.update.state").Str, "idle")
	})
}

func TestAHeadlessEditorIsNeverAskedEvenInAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{remoteOnly: true}).create(modes("ask"))
		r.agent.say(permission("1"))
		r.cable.Cut.Store(true)
		r.agent.say(permission("2"))
		w.wait(3 * time.Second)
		r.mend()
		w.must(errors.Join(w.remote.Allow(w.Context(), "p1"), w.remote.Deny(w.Context(), "p2")))
		equal(t, len(r.agent.take(3)), 2)
		r.editor.hears()
	})
}

func TestAnAnswerIsDeliveredOnlyIfTheAgentWasTold(t *testing.T) {
	await := func(w *world, permission string) (projections.Delivery, bool) {
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		delivery, err := w.remote.AwaitDelivery(ctx, permission)
		return delivery, errors.Is(err, turnstile.ErrUndelivered)
	}
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.agent.say(permission("1"), permission("2"), permission("3"))
		w.must(errors.Join(w.remote.Allow(w.Context(), "p1"), w.remote.Deny(w.Context(), "p2")))
		r.cable.Cut.Store(true)
		w.must(w.remote.Allow(w.Context(), "p3"))
		for range 2 { // While the dead host is taken for alive, and after.
			for permission, want := range map[string]projections.Delivery{"p1": projections.Delivered, "p2": projections.Delivered, "p3": projections.Undelivered} {
				delivery, missed := await(w, permission)
				equal(t, delivery, want)
				equal(t, missed, want == projections.Undelivered)
			}
			w.wait(2 * time.Minute)
		}
		_, err := w.remote.AwaitDelivery(w.Context(), "p9")
		equal(t, errors.Is(err, fsm.ErrNoPermission), true)
	})
}
