package bus_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const allowP1 = `{"id":"c1","action":"allow","session":"s","permission":"p1","actor":{"kind":"user","id":"operator"}}`

func resultIn(msg *message.Message) (result bus.Result) {
	check(json.Unmarshal(msg.Payload, &result))
	return result
}

// deliver hands a payload to a new handler, as if each delivery reached another host.
func deliver(t *testing.T, host *turnstile.Host, config bus.HandlerConfig, payload string) bus.Result {
	t.Helper()
	out := new(recorder)
	check(must(bus.NewHandler(host, out, config)).Handle(message.NewMessage("m1", []byte(payload))))
	results := out.on(bus.TopicResults)
	if len(results) != 1 {
		t.Fatalf("%s has %d results", payload, len(results))
	}
	return resultIn(results[0])
}

func TestTheWinnerWinsAgainAndALoserIsToldWhoWon(t *testing.T) {
	host, trusting := testkit.NewHost(t, testkit.NewLog(t)), bus.HandlerConfig{Identify: bus.TrustClaims}
	newSession(t, host, "s")
	first, again := deliver(t, host, trusting, allowP1), deliver(t, host, trusting, allowP1)
	if first.Status != bus.StatusOK || first.Repeated || again.Status != bus.StatusOK || !again.Repeated ||
		again.Version != first.Version || !again.Resolution.Allowed() {
		t.Errorf("first %+v, again %+v", first, again)
	}
	loser := deliver(t, host, trusting, strings.Replace(allowP1, "operator", "reviewer", 1))
	if loser.Status != bus.StatusLost || loser.Resolution.Actor.String() != "user:operator" || loser.ID != "c1" {
		t.Errorf("loser %+v", loser)
	}
}

func TestARedeliveredSetDoesNotUndoALaterChange(t *testing.T) {
	for _, mode := range []string{"full-access", "ask"} { // The second changes nothing.
		host := testkit.NewHost(t, testkit.NewLog(t))
		session, set := newSession(t, host, "s"), fmt.Sprintf(`{"action":"set","session":"s","setting":"mode","value":%q}`, mode)
		if got := deliver(t, host, bus.HandlerConfig{}, set); got.Status != bus.StatusOK || got.Current != mode || got.ID != "m1" {
			t.Errorf("first %+v", got)
		}
		check(session.SetMode(t.Context(), "plan"))
		got := deliver(t, host, bus.HandlerConfig{}, set)
		if now := must(session.State(t.Context())).Mode; got.Status != bus.StatusOK || !got.Repeated || now != "plan" {
			t.Errorf("again %+v, in mode %s", got, now)
		}
	}
}

func TestARedeliveredRefusalStaysARefusal(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t))
	first := deliver(t, host, bus.HandlerConfig{}, allowP1)
	session := newSession(t, host, "s")
	again := deliver(t, host, bus.HandlerConfig{}, allowP1)
	if first.Status != bus.StatusNotFound || again.Status != first.Status || !again.Repeated || len(must(session.State(t.Context())).Pending) != 1 {
		t.Errorf("first %+v, again %+v", first, again)
	}
}

func TestASetIsWantedUntilTheAgentConfirms(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t))
	must(host.Session("s").Do(t.Context(), fsm.Attach{ID: "link", Report: fsm.Report{Model: "small"}}))
	got := deliver(t, host, bus.HandlerConfig{}, `{"action":"set","session":"s","setting":"model","value":"large"}`)
	if got.Status != bus.StatusOK || got.Current != "small" || got.Wanted != "large" {
		t.Errorf("%+v", got)
	}
}

func TestRefusalsAreResults(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t), turnstile.WithAuthorizer(func(_ context.Context, call turnstile.Call) error {
		if call.Session == "private" {
			return errors.New("keep out")
		}
		return nil
	}))
	newSession(t, host, "s")
	for payload, want := range map[string]bus.Status{
		`{"action":"set","session":"s","setting":"mode","value":"plann"}`:     bus.StatusRefused,
		`{"action":"allow","session":"s","permission":"p1","option":"deny"}`:  bus.StatusRefused,
		`{"action":"allow","session":"s","permission":"p1","ifVersion":1}`:    bus.StatusRefused,
		`{"action":"deny","session":"s","permission":"p9"}`:                   bus.StatusNotFound,
		`{"action":"deny","session":"private","permission":"p1"}`:             bus.StatusForbidden,
		`{"id":"c","action":"allow","session":"s","permission":"p1","opt":1}`: bus.StatusInvalid,
	} {
		if got := deliver(t, host, bus.HandlerConfig{}, payload); got.Status != want || got.Error == "" {
			t.Errorf("%s: %+v", payload, got)
		}
	}
}

func TestAClaimedActorIsIgnoredUnlessItIsTrusted(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t))
	newSession(t, host, "s")
	strict := bus.HandlerConfig{Identify: func(*message.Message, fsm.Actor) (fsm.Actor, error) { return fsm.Actor{}, errors.New("unsigned") }}
	if got := deliver(t, host, strict, allowP1); got.Status != bus.StatusForbidden || got.Error != "unsigned" {
		t.Errorf("%+v", got)
	}
	if got := deliver(t, host, bus.HandlerConfig{}, allowP1); got.Status != bus.StatusOK || got.Resolution.Actor.String() != "service:bus" {
		t.Errorf("%+v", got)
	}
}

func TestOutagesAreRetriedAndTheCommandRunsOnce(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		newSession(t, host, "s")
		faulty, out := &testkit.Cable{Log: host.Log()}, &recorder{fail: func(attempt int) bool { return attempt < 3 }}
		faulty.MuteOnce.Store(true)
		faulty.Cut.Store(true)
		time.AfterFunc(time.Minute, func() { faulty.Cut.Store(false) })
		msg := message.NewMessage("m1", []byte(allowP1))
		msg.Metadata.Set("traceparent", traceParent)
		check(must(bus.NewHandler(testkit.NewHost(t, faulty), out, bus.HandlerConfig{})).Handle(msg))

		results, events := out.on(bus.TopicResults), history(t, host)
		if len(results) != 1 || resultIn(results[0]).Status != bus.StatusOK || results[0].Metadata["traceparent"] != traceParent {
			t.Errorf("results %q", payloads(results))
		}
		if last := events[len(events)-1]; last.Type() != "permission_resolved" || last.Trace != traceParent {
			t.Errorf("the last event is %+v", last)
		}
	})
}

func TestMalformedMessagesAreSetAside(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t))
	for payload, reason := range map[string]string{
		``:                                    "one JSON object",
		allowP1 + allowP1:                     "one JSON object",
		"{\"session\":\"\xff\"}":              "UTF-8",
		`[]`:                                  "array",
		`{"action":"erase"}`:                  "choose one of",
		`{"action":"allow"}`:                  "permission",
		`{"action":"set"}`:                    "setting",
		`{"a\r\nb":1}`:                        "unknown field",
		`{"action":"deny","permission":"p1"}`: "session",
		`{"action":"deny","permission":"p1","session":"s"}`:                    "UUID",
		`{"action":"deny","permission":"p1","session":"s","actor":{"id":"x"}}`: "kind",
		strings.Repeat(" ", bus.MaxCommandBytes+1):                             "limit",
	} {
		out := new(recorder)
		check(must(bus.NewHandler(host, out, bus.HandlerConfig{})).Handle(message.NewMessage("", []byte(payload))))
		aside := out.on(bus.TopicMalformed)
		if len(aside) != 1 || len(out.topics) != 1 {
			t.Fatalf("%.80q: published %v", payload, out.topics)
		}
		got := must(url.PathUnescape(aside[0].Metadata["reason"]))
		if !strings.Contains(got, reason) || string(aside[0].Payload) != payload[:min(len(payload), bus.MaxCommandBytes)] {
			t.Errorf("%.80q was set aside as %.80q, because %s", payload, aside[0].Payload, got)
		}
	}
}

func TestServeSaysWhyItEnded(t *testing.T) {
	host, broker := testkit.NewHost(t, testkit.NewLog(t)), gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	defer broker.Close()
	newSession(t, host, "s")
	check(broker.Publish(bus.TopicCommands, message.NewMessage("m1", []byte(allowP1))))
	out := new(recorder)
	closedHost := testkit.NewHost(t, host.Log())
	check(closedHost.Close())
	err := must(bus.NewHandler(closedHost, out, bus.HandlerConfig{})).Serve(t.Context(), broker)
	if !errors.Is(err, turnstile.ErrClosed) || len(out.topics) != 0 {
		t.Errorf("a closed host published %v and returned %v", out.topics, err)
	}

	ended := make(chan error)
	go func() {
		ended <- must(bus.NewHandler(host, out, bus.HandlerConfig{})).Serve(t.Context(), broker)
	}()
	eventually(t, "the command has a result", func() bool { return len(out.on(bus.TopicResults)) == 1 })
	check(broker.Close())
	if err := <-ended; !errors.Is(err, bus.ErrUnsubscribed) {
		t.Errorf("a closed subscriber: %v", err)
	}
}

func TestAHandlerDoesNotReadItsOwnResults(t *testing.T) {
	_, err := bus.NewHandler(testkit.NewHost(t, testkit.NewLog(t)), new(recorder), bus.HandlerConfig{Results: bus.TopicCommands})
	if !errors.Is(err, eventlog.ErrInvalid) {
		t.Error(err)
	}
}

func FuzzParseCommand(f *testing.F) {
	f.Add([]byte(allowP1))
	f.Add([]byte(`{"action":"set","session":"\u0000","setting":"mode","value":"plan","ifVersion":3}`))
	f.Add([]byte(`{"action":"deny","session":"s","permission":"p1","reason":"no","remember":true}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		command, err := bus.ParseCommand(payload)
		if err != nil {
			if !errors.Is(err, bus.ErrMalformed) {
				t.Fatal(err)
			}
			return
		}
		if eventlog.CheckSession(command.Session) != nil || (command.Action == bus.Set) != (command.Permission == "") {
			t.Fatalf("accepted %+v", command)
		}
		if written := must(json.Marshal(command)); len(written) <= bus.MaxCommandBytes {
			if again, err := bus.ParseCommand(written); err != nil || again != command {
				t.Fatalf("%+v came back as %+v: %v", command, again, err)
			}
		}
	})
}
