package bus_test

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/go-cmp/cmp"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func readBySDK(t *testing.T, payload []byte) cloudevents.Event {
	t.Helper()
	var event cloudevents.Event
	if err := errors.Join(json.Unmarshal(payload, &event), event.Validate()); err != nil {
		t.Fatalf("the SDK refuses %s: %v", payload, err)
	}
	return event
}

func TestCloudEventsAreValidUniqueAndLossless(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t))
	for _, id := range []string{"a", "a/1", "a%2F1", " ", awkwardID} {
		check(newSession(t, host, id).Deny(t.Context(), "p1", turnstile.As(fsm.Actor{Kind: "user", ID: id}), turnstile.Trace(id)))
	}
	ids := map[string]bool{}
	for _, event := range history(t, host) {
		payload := must(bus.CloudEvent(bus.Source(host.Log()), event))
		read := readBySDK(t, payload)
		if ids[read.ID()] || read.Type() != "turnstile."+event.Type() || strings.ContainsFunc(read.Subject(), unicode.IsControl) {
			t.Errorf("a repeated id, a wrong type or a forbidden subject: %s", payload)
		}
		ids[read.ID()] = true
		back := must(bus.ParseCloudEvent(payload))
		if diff := cmp.Diff(string(must(json.Marshal(event))), string(must(json.Marshal(back)))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestOnlyAW3CTraceIsATraceParent(t *testing.T) {
	const noParent = "00-0af7651916cd43dd8448eb211c80319c-0000000000000000-01"
	for trace, extension := range map[string]string{traceParent: "traceparent", "trace-7": "traceid", noParent: "traceid"} {
		event := fsm.Event{Session: "s", Version: 1 << 40, Trace: trace, Data: fsm.TurnStarted{}}
		got := readBySDK(t, must(bus.CloudEvent("urn:test", event))).Extensions()
		if diff := cmp.Diff(map[string]any{extension: trace, "sessionversion": "1099511627776"}, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestBadCloudEventsAreRefused(t *testing.T) {
	if _, err := bus.CloudEvent("", fsm.Event{Session: "s", Data: fsm.TurnStarted{}}); !errors.Is(err, eventlog.ErrInvalid) {
		t.Errorf("no source: %v", err)
	}
	if _, err := bus.CloudEvent("urn:test", fsm.Event{Session: "s"}); !errors.Is(err, eventlog.ErrInvalid) {
		t.Errorf("no payload: %v", err)
	}
	for _, payload := range []string{
		``, `{"specversion":"1.0","type":"other","subject":"s"}`,
		`{"specversion":"1.0","type":"turnstile.turn_started","subject":"%","data":{}}`,
	} {
		if _, err := bus.ParseCloudEvent([]byte(payload)); !errors.Is(err, bus.ErrMalformed) {
			t.Errorf("%s: %v", payload, err)
		}
	}
}

func TestSessionTokensAreSafeAndDistinct(t *testing.T) {
	safe, seen := regexp.MustCompile(`^[\w-]{1,64}$`), map[string]bool{}
	for _, id := range []string{"sess_1", "a.b", "a_b", "*", ">", "a\n", awkwardID, strings.Repeat("x", 256), bus.SessionToken("a.b")} {
		token := bus.SessionToken(id)
		if !safe.MatchString(token) || seen[token] {
			t.Errorf("%q has the token %q", id, token)
		}
		seen[token] = true
	}
	if !seen["sess_1"] {
		t.Error("a plain id is not its own token")
	}
}
