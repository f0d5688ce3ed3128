package turnstile_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

// amidSoundSessions spoils a session between two that are sound: "before", which is
// closed, and "later", which has a pending request.
func (w *world) amidSoundSessions(spoil func()) {
	host := w.host(turnstile.WithoutSweep())
	w.do(w.session(host, "before"), fsm.Close{})
	spoil()
	w.do(w.session(host, "later"), fsm.Ask{})
}

func sessionIDs(page projections.Page[fsm.Summary]) string {
	var ids []string
	for _, session := range page.Items {
		ids = append(ids, session.ID)
	}
	return strings.Join(ids, " ")
}

func TestAHalfErasedSessionFailsNothingElse(t *testing.T) {
	onEachLog(t, func(w *world) {
		w.amidSoundSessions(func() { w.halfErase("half") })
		s := siteOn(w.T, w.log)
		page, err := s.Sessions(w.ctx, projections.Query{})
		w.ok(err)
		expect(w, "sessions", sessionIDs(page), "before later")
		s.rebuild()
		s.finds("half: its erasure was interrupted")

		export, copied := s.export(), newSite(w.T)
		expect(w, "the export holds erased text", strings.Contains(export, "secret"), false)
		copied.mustRestore(export)
		w.is(errorOf(copied.Session("half").State(w.ctx)), fsm.ErrErased)
		s.mustRestore(export)
	})
}

func TestADamagedSessionFailsOnlyItselfAndIsAlwaysNamed(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(site) eventlog.Log{
		"a gap": func(s site) eventlog.Log {
			s.forge("bad", func(c *eventlog.Commit) { c.Version += 5 })
			return s.Log()
		},
		"a garbled event": func(s site) eventlog.Log {
			s.forge("bad", forgedEvent("mode_changed", `{"mode":7}`))
			return s.Log()
		},
		"an unreadable commit": func(s site) eventlog.Log {
			head, err := s.Log().Head(s.t.Context())
			s.ok(err)
			return testkit.Rotten(s.Log(), head)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLog(t, func(w *world) {
				var log eventlog.Log
				w.amidSoundSessions(func() { log = spoil(siteOn(w.T, w.log).work("bad", 1)) })
				w.failsOnlyBad(log)
			})
		})
	}
}

func (w *world) failsOnlyBad(log eventlog.Log) {
	namesBad := func(err error) {
		w.Helper()
		w.is(err, eventlog.ErrCorrupt)
		expect(w, err.Error()+" names the session", strings.Contains(err.Error(), `"bad"`), true)
	}
	read, err := siteOn(w.T, log).Rebuild(w.ctx)
	namesBad(err)
	expect(w, "sessions rebuilt", read.Sessions, 3)

	// Nothing that the rebuild has left may hide the damage from the next host.
	s := siteOn(w.T, log)
	page, err := s.Sessions(w.ctx, projections.Query{})
	namesBad(err)
	expect(w, "sessions", sessionIDs(page), "before later")
	expect(w, "the damaged one", page.Damaged[0].Session, "bad")
	w.ok(errorOf(s.Sessions(w.ctx, projections.Query{Session: "later"})))
	pending, err := s.Pending(w.ctx, projections.Query{Phase: fsm.RequiresAction})
	namesBad(err)
	expect(w, "pending", len(pending.Items), 1)

	var export bytes.Buffer
	namesBad(errorOf(s.Export(w.ctx, &export)))
	expect(w, "the export passes for whole", strings.Contains(export.String(), "turnstileExportEnd"), false)
	copied := newSite(w.T)
	_, err = copied.restore(export.String())
	w.is(err, turnstile.ErrBadExport)
	expect(w, "the restore names the session", strings.Contains(err.Error(), `"bad"`), true)
	expect(w, "restored requests", len(w.state(copied.Session("later")).Pending), 1)

	erased, err := s.Prune(w.ctx, 0)
	namesBad(err)
	expect(w, "pruned", fmt.Sprint(erased), "[before]")

	w.ok(s.Session("bad").Erase(w.ctx))
	page, err = s.Sessions(w.ctx, projections.Query{})
	w.ok(err)
	expect(w, "sessions after the erasure", sessionIDs(page), "later")
}

func TestListsAreWholeDuringARebuild(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := siteOn(w.T, w.log).work("a", 20).work("b", 20)
		rebuilt := make(chan struct{})
		var listing sync.WaitGroup
		defer listing.Wait()
		defer close(rebuilt)
		for range 4 {
			listing.Go(func() {
				for {
					page, err := s.Pending(w.ctx, projections.Query{Phase: fsm.RequiresAction})
					if err != nil || len(page.Items) != 2 {
						w.Errorf("listed %d of 2 requests: %v", len(page.Items), err)
						return
					}
					select {
					case <-rebuilt:
						return
					default:
					}
				}
			})
		}
		for range 20 {
			s.rebuild()
		}
	})
}

func TestTheNamespacesEventsAreKeptAndCountedAsNoSession(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host()
		w.do(w.session(host, "s"), fsm.Close{})
		w.apply(host, denyLs)
		var export bytes.Buffer
		testkit.Same(w, []int{
			testkit.Must(host.Export(w.ctx, &export)).Sessions, testkit.Must(host.Restore(w.ctx, &export)).Sessions,
			testkit.Must(host.Verify(w.ctx)).Sessions, testkit.Must(host.Rebuild(w.ctx)).Sessions,
		}, []int{1, 1, 1, 1})
		testkit.Same(w, testkit.Must(host.Prune(w.ctx, 0)), []string{"s"})
		expect(w, "the policy", testkit.Must(w.host().Namespace(w.ctx)).Policy.Text, denyLs)
	})
}

func TestADamagedPolicyHasARemedyThatWorks(t *testing.T) {
	onFakeClock(t, func(w *world) {
		says := func(text any, want string) {
			w.Helper()
			expect(w, fmt.Sprintf("%q has %q", text, want), strings.Contains(fmt.Sprint(text), want), true)
		}
		w.forge(fsm.NamespaceID, w.apply(w.host(), denyLs), eventlog.Format, "policy_applied", `{"text":1}`)
		host := w.host()
		says(errorOf(host.Sessions(w.ctx, projections.Query{})), "left out the namespace's policy")
		says(testkit.Must(host.Verify(w.ctx)).Problems[0].Remedy, "check its policy")
		w.is(host.Session(fsm.NamespaceID).Erase(w.ctx), fsm.ErrInvalid)

		var export bytes.Buffer
		w.is(errorOf(host.Export(w.ctx, &export)), eventlog.ErrCorrupt)
		restored := w.hostOn(testkit.NewLog(w.T))
		says(errorOf(restored.Restore(w.ctx, &export)), "check the policy")
		expect(w, "the policy", testkit.Must(restored.Namespace(w.ctx)).Policy.Text, denyLs)
	})
}

// nameless is a log whose followers cannot read a commit, or tell its session, while it is stored.
type nameless struct {
	eventlog.Log
	position eventlog.Position
}

func (l nameless) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		for commit, err := range testkit.Rotten(l.Log, l.position).Follow(ctx, after, want) {
			if damage, ok := errors.AsType[*eventlog.CorruptError](err); ok {
				damage.Session = ""
			}
			if !yield(commit, err) {
				return
			}
		}
	}
}

func TestDamageThatNamesNoSessionIsReplayedOnlyOnceItIsGone(t *testing.T) {
	onEachLog(t, func(w *world) {
		writer := w.host(turnstile.WithoutSweep())
		bad := w.session(writer, "bad")
		meter := &testkit.Meter{Log: nameless{w.log, w.do(bad, fsm.Close{}).Position}}
		w.churn(w.session(writer, "sound"), 5)
		host := w.hostOn(meter, turnstile.WithoutSweep())
		w.is(errorOf(host.Sessions(w.ctx, projections.Query{})), eventlog.ErrCorrupt)
		meter.Followed.Store(0)
		w.is(errorOf(host.Sessions(w.ctx, projections.Query{})), eventlog.ErrCorrupt)
		expect(w, "commits followed by the second list", meter.Followed.Load(), 0)

		w.ok(bad.Erase(w.ctx))
		page, err := host.Sessions(w.ctx, projections.Query{})
		w.ok(err)
		expect(w, "sessions", sessionIDs(page), "sound")
	})
}
