package turnstile_test

import (
	"context"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

func TestWatchHasNoGapOrRepeatEvenIfItFallsBehind(t *testing.T) {
	onEachLog(t, func(w *world) {
		s, other := w.session(w.host(), "s"), w.host().Session("s")
		const after, last = 2, 4 + 2*60
		want := uint64(after)
		for event, err := range other.Watch(w.ctx, after) {
			w.ok(err)
			want++
			expect(w, "version", event.Version, want)
			// Once in history and once live, more is written than a watcher's backlog holds.
			if want == 3 || want == 4+60 {
				w.churn(s, 60)
			} else if want == last {
				w.churn(s, 1)
			} else if want > last {
				break
			}
		}
		expect(w, "last version", want, last+1)
	})
}

func TestStatesWaitsForTheSessionAndYieldsEachCommit(t *testing.T) {
	onEachLog(t, func(w *world) {
		host, other := w.host(), w.host().Session("s")
		watched := inBackground(func() (versions []uint64, _ error) {
			for state, err := range other.States(w.ctx) {
				if versions = append(versions, state.Version); err != nil || state.Version == 54 {
					return versions, err
				}
			}
			return nil, nil
		})
		w.churn(w.session(host, "s"), 50)
		versions, err := watched()
		w.ok(err)
		for i, version := range versions {
			expect(w, "version", version, uint64(55-len(versions)+i))
		}
	})
}

func TestWatchRidesOutAnOutageAndEndsWithItsContext(t *testing.T) {
	onFakeClock(t, func(w *world) {
		w.session(w.host(), "s")
		line := &testkit.Cable{Log: w.log}
		line.Cut.Store(true)
		time.AfterFunc(time.Minute, func() { line.Cut.Store(false) })
		ctx, cancel := context.WithTimeout(w.ctx, 2*time.Minute)
		defer cancel()
		events, err := drain(w.hostOn(line).Session("s").Watch(ctx, 0))
		w.is(err, context.DeadlineExceeded)
		expect(w, "events", len(events), 4)
	})
}

func drain[T any](items iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

func TestACursorResumesOnAnotherHost(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.host()
		w.session(host, "a")
		w.session(host, "b")
		all, err := drain(host.Events(w.ctx, eventlog.Cursor{}))
		w.ok(err)
		expect(w, "events", len(all), 8)
		other := w.host()
		for i, entry := range all {
			rest, err := drain(other.Events(w.ctx, entry.Cursor))
			w.ok(err)
			expect(w, "events after the cursor", len(rest), len(all)-i-1)
		}
		foreign, err := eventlog.ParseCursor("1.0.elsewhere")
		w.ok(err)
		w.is(errorOf(drain(other.Watch(w.ctx, foreign))), eventlog.ErrForeignCursor)
		w.is(errorOf(drain(other.Session("c").Events(w.ctx, 0))), fsm.ErrNoSession)
	})
}

func TestStateAtAVersionOrATime(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s, start := w.session(w.host(), "s"), time.Now()
		for i := 5; i <= 200; i++ {
			w.elapse(time.Second)
			w.ok(s.SetModel(w.ctx, fmt.Sprint("m", i)))
		}
		// These lie on both sides of a snapshot.
		for _, version := range []uint64{5, 127, 128, 129, 200} {
			state, err := s.StateAt(w.ctx, version)
			w.ok(err)
			expect(w, "model at a version", state.Model, fmt.Sprint("m", version))
			state, err = s.StateAtTime(w.ctx, start.Add(time.Duration(version-4)*time.Second))
			w.ok(err)
			expect(w, "version at a time", state.Version, version)
		}
		w.is(errorOf(s.StateAt(w.ctx, 0)), fsm.ErrNotFound)
		w.is(errorOf(s.StateAt(w.ctx, 201)), fsm.ErrNotFound)
		w.is(errorOf(s.StateAtTime(w.ctx, start.Add(-1))), fsm.ErrNoSession)
	})
}

func TestAStateIsTheCallersToChange(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.session(w.host(), "s")
		w.do(s, fsm.Ask{})
		state := w.state(s)
		state.Pending[0].Options[0].Kind, state.Settings[0].Catalog.Choices[1].ID = fsm.RejectOnce, "gone"
		w.ok(s.Allow(w.ctx, "p1"))
		w.ok(s.SetMode(w.ctx, "plan-mode"))
	})
}

func TestListsAreFilteredAndPagedAcrossHosts(t *testing.T) {
	onEachLog(t, func(w *world) {
		hosts := []*turnstile.Host{w.host(), w.host()}
		for _, id := range []string{"e", "a.*", "d", "b >", "c"} {
			s := w.session(hosts[0], id)
			w.do(s, fsm.Ask{})
			if id != "d" {
				w.do(s, fsm.Label{Labels: map[string]string{"team": "red"}})
			}
		}
		var sessions, pending string
		query := projections.Query{Labels: map[string]string{"team": "red"}, Phase: fsm.RequiresAction, Limit: 3}
		inbox := query
		for _, host := range hosts {
			page, err := host.Sessions(w.ctx, query)
			w.ok(err)
			requests, err := host.Pending(w.ctx, inbox)
			w.ok(err)
			for i := range page.Items {
				sessions, pending = sessions+page.Items[i].ID[:1], pending+requests.Items[i].Session[:1]
			}
			sessions, query.After, inbox.After = sessions+"|", page.Next, requests.Next
		}
		expect(w, "sessions by id", sessions, "abc|e|")
		expect(w, "requests by age", pending, "eabc")
		expect(w, "tokens of the last pages", query.After+inbox.After, "")
		for _, bad := range []projections.Query{{Phase: "busy"}, {Limit: -1}, {After: "?"}} {
			w.is(errorOf(hosts[0].Sessions(w.ctx, bad)), eventlog.ErrInvalid)
		}
	})
}
