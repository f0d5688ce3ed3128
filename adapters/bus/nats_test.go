package bus_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	wmnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/natstest"
	"github.com/turnstile/turnstile/internal/testkit"
)

func natsHost(t *testing.T, url string) *turnstile.Host {
	log := must(natslog.Open(t.Context(), natstest.Connect(t, url)))
	t.Cleanup(func() { check(log.Close()) })
	return testkit.NewHost(t, log)
}

func natsPublisher(t *testing.T, url string) message.Publisher {
	return must(wmnats.NewPublisherWithNatsConn(natstest.Connect(t, url), wmnats.PublisherPublishConfig{
		Marshaler: &wmnats.NATSMarshaler{}, SubjectCalculator: wmnats.DefaultSubjectCalculator,
		JetStream: wmnats.JetStreamConfig{AutoProvision: true, TrackMsgId: true},
	}, nil))
}

func natsSubscriber(t *testing.T, url string) message.Subscriber {
	subscriber := must(wmnats.NewSubscriberWithNatsConn(natstest.Connect(t, url), wmnats.SubscriberSubscriptionConfig{
		JetStream: wmnats.JetStreamConfig{AutoProvision: true},
	}, nil))
	t.Cleanup(func() { check(subscriber.Close()) })
	return subscriber
}

func receive(t *testing.T, url, topic string, count int) []*message.Message {
	t.Helper()
	messages := must(natsSubscriber(t, url).Subscribe(t.Context(), topic))
	var got []*message.Message
	for len(got) < count {
		select {
		case msg := <-messages:
			got = append(got, msg)
			msg.Ack()
		case <-time.After(patience):
			t.Fatalf("%s has %d of %d messages", topic, len(got), count)
		}
	}
	return got
}

func TestRelayOverNATS(t *testing.T) {
	store, broker := natstest.Server(t), natstest.Start(t, "")
	one, other := natsHost(t, store), natsHost(t, store)
	first := startRelay(t, one, natsPublisher(t, broker.URL()), bus.RelayConfig{Name: "all"})
	eventually(t, "the first relay is active", first.Active)
	second := startRelay(t, other, natsPublisher(t, broker.URL()), bus.RelayConfig{Name: "all"})

	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() { check(newSession(t, other, fmt.Sprint(awkwardID, i)).Deny(t.Context(), "p1")) })
	}
	writers.Wait()
	check(first.Close())
	catchUp(t, second, one)
	broker.Stop()
	check(newSession(t, one, "late").Allow(t.Context(), "p1", turnstile.Trace(traceParent)))
	broker.Restart()
	catchUp(t, second, one)

	want := encoded(one, history(t, one))
	got := receive(t, broker.URL(), bus.TopicEvents, len(want))
	if diff := cmp.Diff(want, payloads(got)); diff != "" {
		t.Error(diff)
	}
	last := got[len(got)-1]
	if last.Metadata["traceparent"] != traceParent || readBySDK(t, last.Payload).Extensions()["traceparent"] != traceParent {
		t.Errorf("the trace is missing from %v %s", last.Metadata, last.Payload)
	}
}

func TestCommandsOverNATS(t *testing.T) {
	url := natstest.Server(t)
	session, publisher := newSession(t, natsHost(t, url), "s"), natsPublisher(t, url)
	for i, payload := range []string{"not\r\nJSON", allowP1, `{"id":"c2","action":"deny","session":"s","permission":"p1"}`,
		`{"id":"c3","action":"set","session":"s","setting":"mode","value":"plan"}`} {
		check(publisher.Publish(bus.TopicCommands, message.NewMessage(fmt.Sprint("m", i), []byte(payload))))
	}

	// Without a queue group both hosts get every command, as after a redelivery.
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	for range 2 {
		handler := must(bus.NewHandler(natsHost(t, url), publisher, bus.HandlerConfig{Identify: bus.TrustClaims}))
		subscriber := natsSubscriber(t, url)
		serving.Go(func() { check(handler.Serve(ctx, subscriber)) })
	}

	got := map[string]int{}
	for _, msg := range receive(t, url, bus.TopicResults, 6) {
		result := resultIn(msg)
		got[fmt.Sprintln(result.ID, result.Status, result.Repeated)]++
		if result.Action != bus.Set && result.Resolution.Actor.ID != "operator" {
			t.Errorf("%s does not name the winner", msg.Payload)
		}
	}
	want := map[string]int{"c1 ok false\n": 1, "c1 ok true\n": 1, "c2 lost false\n": 2, "c3 ok false\n": 1, "c3 ok true\n": 1}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if aside := receive(t, url, bus.TopicMalformed, 1)[0]; string(aside.Payload) != "not\r\nJSON" || aside.Metadata["original"] != "m0" {
		t.Errorf("set aside %q with %v", aside.Payload, aside.Metadata)
	}
	if state := must(session.State(t.Context())); state.Mode != "plan" || len(state.Pending) != 0 {
		t.Errorf("the session is in %s with %d pending", state.Mode, len(state.Pending))
	}
}
