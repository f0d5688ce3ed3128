package eventlog_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/memlog"
)

// Watermill's Subscriber interface promises this.
func TestAMessagesContextEndsWithItsAckOrNack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memlog.New()
		defer log.Close()
		subscriber := eventlog.NewSubscriber(log, eventlog.Cursor{})
		defer subscriber.Close()
		_, appendErr := log.Append(t.Context(), logtest.Commit("s", 1, 1), 0)
		messages, err := subscriber.Subscribe(t.Context(), "s")
		if err := errors.Join(appendErr, err); err != nil {
			t.Fatal(err)
		}
		for _, settle := range []func(*message.Message) bool{(*message.Message).Nack, (*message.Message).Ack} {
			msg := <-messages
			before := msg.Context().Err()
			settle(msg)
			synctest.Wait()
			if after := msg.Context().Err(); before != nil || !errors.Is(after, context.Canceled) {
				t.Fatalf("the context's error was %v and then %v", before, after)
			}
		}
	})
}
