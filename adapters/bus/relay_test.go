package bus_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func encoded(host *turnstile.Host, events []fsm.Event) []string {
	var texts []string
	for _, event := range events {
		texts = append(texts, string(must(bus.CloudEvent(bus.Source(host.Log()), event))))
	}
	return texts
}

// simulate runs a test on a clock that jumps whenever all goroutines wait.
func simulate(t *testing.T, test func(*testing.T, *turnstile.Host)) {
	synctest.Test(t, func(t *testing.T) { test(t, testkit.NewHost(t, testkit.NewLog(t))) })
}

func TestAFailingPublisherIsRetriedAndNothingIsSkipped(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		check(newSession(t, host, "s").Deny(t.Context(), "p1"))
		var down atomic.Bool
		down.Store(true)
		out := &recorder{fail: func(attempt int) bool { return down.Load() || attempt%2 == 0 }}
		relay := startRelay(t, host, out, bus.RelayConfig{Name: "all"})
		eventually(t, "the failure shows", func() bool { return errors.Is(relay.Err(), errBroker) })
		down.Store(false)
		catchUp(t, relay, host)
		if diff := cmp.Diff(encoded(host, history(t, host)), payloads(out.on(bus.TopicEvents))); diff != "" || relay.Err() != nil {
			t.Error(diff, relay.Err())
		}
	})
}

func TestTypesAndTopics(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		out := new(recorder)
		relay := startRelay(t, host, out, bus.RelayConfig{
			Name: "some", Types: []string{"permission_resolved"},
			Topic: func(event fsm.Event) string { return strings.TrimPrefix(bus.SessionToken(event.Session), "hidden") },
		})
		for _, id := range []string{awkwardID, "hidden"} {
			check(newSession(t, host, id).Allow(t.Context(), "p1", turnstile.Trace(traceParent)))
		}
		catchUp(t, relay, host)
		got := out.on(bus.SessionToken(awkwardID))
		if len(got) != 1 || len(out.topics) != 1 {
			t.Fatalf("published %v", out.topics)
		}
		want := map[string]string{
			"content-type": "application/cloudevents+json", "type": "permission_resolved", "traceparent": traceParent,
			"session": "%20a.b%20%2A%3E%0D%0AX:%20100%25%20%C3%A9%EF%BF%BF%20",
		}
		if diff := cmp.Diff(want, map[string]string(got[0].Metadata)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAPanicInTheTopicFunctionIsReported(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		newSession(t, host, "s")
		relay := startRelay(t, host, new(recorder), bus.RelayConfig{Name: "all", Topic: func(fsm.Event) string { panic("no topic") }})
		eventually(t, "the panic shows", func() bool { return relay.Err() != nil })
		if !strings.Contains(relay.Err().Error(), "no topic") || relay.Position() != 0 {
			t.Errorf("at position %d: %v", relay.Position(), relay.Err())
		}
	})
}

func TestTheCursorOutlivesARestartAndAnErasure(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		newSession(t, host, "kept")
		doomed := newSession(t, host, "doomed")
		first := startRelay(t, host, new(recorder), bus.RelayConfig{Name: "all"})
		catchUp(t, first, host)
		check(first.Close())
		check(doomed.Erase(t.Context()))

		out := new(recorder)
		catchUp(t, startRelay(t, host, out, bus.RelayConfig{Name: "all"}), host)
		if got := payloads(out.on(bus.TopicEvents)); len(got) != 1 || !strings.Contains(got[0], "turnstile.session_erased") {
			t.Errorf("published %q", got)
		}
	})
}

func TestANewRelayBeginsAfterItsCursor(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		session, out := newSession(t, host, "s"), new(recorder)
		now := eventlog.CursorAt(host.Log(), must(host.Log().Head(t.Context())))
		check(session.SetMode(t.Context(), "plan"))
		catchUp(t, startRelay(t, host, out, bus.RelayConfig{Name: "new", After: now}), host)
		if got := payloads(out.on(bus.TopicEvents)); len(got) != 1 || !strings.Contains(got[0], "turnstile.mode_changed") {
			t.Errorf("published %q", got)
		}
	})
}

func TestACursorBeyondTheLogIsReported(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		relay := startRelay(t, host, new(recorder), bus.RelayConfig{Name: "all", After: eventlog.CursorAt(host.Log(), 9)})
		eventually(t, "the loss shows", func() bool { return errors.Is(relay.Err(), eventlog.ErrCorrupt) })
	})
}

func TestOneRelayIsActiveAndHandsOverOnClose(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		session, out := newSession(t, host, "s"), new(recorder)
		first := startRelay(t, host, out, bus.RelayConfig{Name: "all"})
		catchUp(t, first, host)
		second := startRelay(t, testkit.NewHost(t, host.Log()), out, bus.RelayConfig{Name: "all", Lease: turnstile.MinLease})
		<-time.After(3 * turnstile.DefaultLease)
		if !first.Active() || second.Active() || second.Position() != first.Position() {
			t.Fatalf("active: %t and %t; at %d and %d", first.Active(), second.Active(), first.Position(), second.Position())
		}
		check(session.SetMode(t.Context(), "plan"))
		catchUp(t, first, host)
		check(first.Close())
		<-time.After(time.Second)
		if !second.Active() {
			t.Fatal("the second relay is waiting out a lease that was given up")
		}
		check(session.Allow(t.Context(), "p1"))
		catchUp(t, second, host)
		if diff := cmp.Diff(encoded(host, history(t, host)), payloads(out.on(bus.TopicEvents))); diff != "" {
			t.Error(diff)
		}
	})
}

func TestASilentRelayIsReplacedAndItsEventsKeepTheirIDs(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		session, faulty := newSession(t, host, "s"), &testkit.Cable{Log: host.Log()}
		before, after := new(recorder), new(recorder)
		first := startRelay(t, testkit.NewHost(t, faulty), before, bus.RelayConfig{Name: "all"})
		catchUp(t, first, host)
		faulty.Cut.Store(true) // Before it has stored its cursor.
		second := startRelay(t, host, after, bus.RelayConfig{Name: "all"})
		eventually(t, "the second relay is active", second.Active)
		if first.Active() {
			t.Fatal("both relays are active")
		}
		faulty.Cut.Store(false)
		<-time.After(2 * turnstile.DefaultLease)
		check(session.Allow(t.Context(), "p1"))
		catchUp(t, second, host)

		if diff := cmp.Diff(encoded(host, history(t, host)), payloads(after.on(bus.TopicEvents))); diff != "" || first.Active() {
			t.Fatal(diff, first.Active())
		}
		for i, msg := range before.on(bus.TopicEvents) {
			if again := after.on(bus.TopicEvents)[i]; !msg.Equals(again) {
				t.Errorf("%s came again as %s", msg.UUID, again.UUID)
			}
		}
	})
}

func TestARelayGoesOnAfterAnOutageOfTheLog(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		session, faulty, out := newSession(t, host, "s"), &testkit.Cable{Log: host.Log()}, new(recorder)
		relay := startRelay(t, testkit.NewHost(t, faulty), out, bus.RelayConfig{Name: "all"})
		catchUp(t, relay, host)
		faulty.Cut.Store(true)
		eventually(t, "the relay stands down", func() bool { return !relay.Active() })
		check(session.Allow(t.Context(), "p1"))
		faulty.Cut.Store(false)
		catchUp(t, relay, host)
		if diff := cmp.Diff(encoded(host, history(t, host)), payloads(out.on(bus.TopicEvents))); diff != "" {
			t.Error(diff)
		}
	})
}

func TestTheTaskStreamIsTheSameThroughRestartsAndFailures(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		session := newSession(t, host, "s")
		out := &recorder{fail: func(attempt int) bool { return attempt%5 == 0 }}
		for _, command := range []fsm.Command{
			fsm.Set{Setting: "model", Value: "large"}, fsm.Answer{Permission: "p1", Effect: fsm.Deny},
			fsm.Set{Setting: "mode", Value: "full-access"}, fsm.ReportActivity{Content: "done"},
		} {
			must(session.Do(t.Context(), command))
			relay := startRelay(t, host, out, bus.RelayConfig{Name: "ui", Format: bus.TaskStream})
			catchUp(t, relay, host)
			check(relay.Close())
		}
		var want, got, uuids, types []string
		writer := taskstream.NewWriter()
		for _, event := range history(t, host) {
			for _, line := range must(writer.Lines(event)) {
				want = append(want, string(line))
			}
		}
		for _, msg := range out.on(bus.TopicEvents) {
			if !slices.Contains(uuids, msg.UUID) {
				uuids, got, types = append(uuids, msg.UUID), append(got, string(msg.Payload)), append(types, msg.Metadata["type"])
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}

		// Each type that the writer has can be picked by itself.
		if types = slices.Compact(slices.Sorted(slices.Values(types))); len(types) != 7 {
			t.Errorf("the history has only %q", types)
		}
		for _, name := range types {
			out := new(recorder)
			catchUp(t, startRelay(t, host, out, bus.RelayConfig{Name: name, Format: bus.TaskStream, Types: []string{name}}), host)
			only := slices.DeleteFunc(slices.Clone(want), func(line string) bool { return !strings.Contains(line, `"`+name+`"`) })
			if diff := cmp.Diff(only, payloads(out.on(bus.TopicEvents))); diff != "" {
				t.Error(name, diff)
			}
		}
	})
}

func TestBadRelayConfigsAreRefused(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t))
	for cause, config := range map[string]bus.RelayConfig{
		"needs a name":        {},
		"neither":             {Name: "r", Format: "xml"},
		"shorter":             {Name: "r", Lease: time.Millisecond},
		"not a URI reference": {Name: "r", Source: "a b"},
		"mode_changed":        {Name: "r", Types: []string{"mode_update"}},
		"mode_update":         {Name: "r", Format: bus.TaskStream, Types: []string{"mode_changed"}},
	} {
		if _, err := bus.StartRelay(host, new(recorder), config); !errors.Is(err, eventlog.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestALeadRunsWhileTheRelayIsActiveAndMaySkipAhead(t *testing.T) {
	host, out := testkit.NewHost(t, testkit.NewLog(t)), &recorder{}
	newSession(t, host, "skipped")
	head, led := eventlog.CursorAt(host.Log(), must(host.Log().Head(t.Context()))), false
	newSession(t, host, "published")
	relay := startRelay(t, host, out, bus.RelayConfig{Name: "r", Lead: func(_ context.Context, publish func(eventlog.Cursor) error) error {
		defer func() { led = true }()
		return publish(head)
	}})
	catchUp(t, relay, host)
	check(relay.Close())
	if all := strings.Join(payloads(out.on(bus.TopicEvents)), "\n"); !led || strings.Contains(all, "skipped") || !strings.Contains(all, "published") {
		t.Errorf("the lead has ended: %t; published:\n%s", led, all)
	}
}
