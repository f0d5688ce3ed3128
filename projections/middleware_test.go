package projections_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

var errBug = errors.New("a bug")

func with(chain ...message.HandlerMiddleware) projections.Config {
	return projections.Config{Middleware: chain}
}

// first is middleware that runs a function, and then its handler unless that fails.
func first(do func(*message.Message) error) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if err := do(msg); err != nil {
				return nil, err
			}
			return next(msg)
		}
	}
}

// failsOn fails a number of times on the events of a session, or always for -1.
func failsOn(session string, times int) func(fsm.Event) error {
	return func(event fsm.Event) error {
		if event.Session != session || times == 0 {
			return nil
		}
		times--
		return errBug
	}
}

// poisonQueue returns the middleware, and a function that takes what it has set aside.
// It needs virtual time.
func poisonQueue(t *testing.T) (message.HandlerMiddleware, func() []*message.Message) {
	broker := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	t.Cleanup(func() { testkit.OK(t, broker.Close()) })
	return testkit.Must(middleware.PoisonQueue(broker, "poison")), func() (all []*message.Message) {
		poisoned := testkit.Must(broker.Subscribe(t.Context(), "poison"))
		for {
			synctest.Wait()
			select {
			case msg := <-poisoned:
				msg.Ack()
				all = append(all, msg)
			default:
				return all
			}
		}
	}
}

func TestMiddlewareSeesTheMessagesOfTheLogsSubscriber(t *testing.T) {
	onEachLog(t, func(t *testing.T, log eventlog.Log) {
		write(t, log, "a")
		testkit.OK(t, testkit.NewHost(t, log).Session("b").Init(t.Context(), fsm.Init{Mode: "<ask>", Model: "small"}))
		var seen []*message.Message
		view := &roll{name: "roll"}
		catchUp(t, log, with(first(func(msg *message.Message) error {
			seen = append(seen, msg)
			return nil
		})), view)
		if len(seen) < 3 || len(seen) != len(view.applied) {
			t.Fatalf("%d messages for the events %q", len(seen), view.applied)
		}

		subscriber := eventlog.NewSubscriber(log, eventlog.Cursor{})
		defer subscriber.Close()
		messages := testkit.Must(subscriber.Subscribe(t.Context(), eventlog.AllSessions))
		for _, got := range seen {
			want := <-messages
			want.Ack()
			if !got.Equals(want) {
				t.Errorf("got %v %s, want %v %s", got.Metadata, got.Payload, want.Metadata, want.Payload)
			}
		}
	})
}

func TestEachEventCountsOnceAndInOrderThroughAnyMiddleware(t *testing.T) {
	retry := middleware.Retry{MaxRetries: 1, InitialInterval: time.Millisecond, MaxInterval: time.Millisecond, Multiplier: 1}
	for name, c := range map[string]struct {
		build   func() message.HandlerMiddleware
		reports int
	}{
		"Retry":      {func() message.HandlerMiddleware { return retry.Middleware }, 1},
		"Throttle":   {func() message.HandlerMiddleware { return middleware.NewThrottle(1, time.Second).Middleware }, 3},
		"Timeout":    {func() message.HandlerMiddleware { return middleware.Timeout(time.Second) }, 3},
		"InstantAck": {func() message.HandlerMiddleware { return middleware.InstantAck }, 3},
		"Duplicator": {func() message.HandlerMiddleware { return middleware.Duplicator }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				log, config, reports := memlog.New(), with(c.build()), 0
				config.OnError = func(error) { reports++ }
				write(t, log, "abc")
				steady, flaky := &roll{name: "steady"}, &roll{name: "flaky", before: failsOn("b", 3)}
				kept := &keptRoll{}
				catchUp(t, log, config, steady, flaky, kept)
				for _, view := range []*roll{steady, flaky, &kept.roll} {
					view.check(t, "abc", "abc")
				}
				testkit.Same(t, reports, c.reports)
				testkit.Same(t, kept.cursor.Position(), 3)

				write(t, log, "d")
				resumed := &roll{name: "flaky"}
				catchUp(t, log, config, resumed)
				resumed.check(t, "abcd", "d")
			})
		})
	}
}

func TestAKeptCursorHoldsThroughRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, view := memlog.New(), &keptRoll{flaky: true}
		write(t, log, "abc")
		catchUp(t, log, with(middleware.Retry{MaxRetries: 5}.Middleware), view)
		view.check(t, "abc", "abc")
	})
}

func TestAMiddlewaresOwnFailureIsReportedAndRetried(t *testing.T) {
	for want, c := range map[string]struct {
		outer []message.HandlerMiddleware
		fail  func(*message.Message) error
	}{
		"a bug":                  {nil, func(*message.Message) error { return errBug }},
		"panic: oops":            {nil, func(*message.Message) error { panic("oops") }},
		`panic occurred: "oops"`: {with(middleware.Recoverer).Middleware, func(*message.Message) error { panic("oops") }},
		"the message was nacked": {nil, func(msg *message.Message) error {
			msg.Nack()
			return nil
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var reports []string
			log, view := memlog.New(), &roll{name: "roll"}
			config := with(append(c.outer, first(func(msg *message.Message) error {
				if msg.Metadata.Get(eventlog.MetadataSession) == "b" && len(reports) == 0 {
					return c.fail(msg)
				}
				return nil
			}))...)
			config.OnError = func(err error) { reports = append(reports, err.Error()) }
			write(t, log, "abc")
			catchUp(t, log, config, view)
			view.check(t, "abc", "abc")
			if len(reports) != 1 || !strings.HasPrefix(reports[0], `middleware: version 1 of session "b": `+want) {
				t.Errorf("reported %q, want %s", reports, want)
			}
		})
	}
}

func TestAPoisonedEventIsSkippedOnlyByTheProjectionThatFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memlog.New()
		poison, poisoned := poisonQueue(t)
		config := with(poison, middleware.Retry{MaxRetries: 2}.Middleware)
		write(t, log, "abc")
		before, broken, after := &roll{name: "before"}, &roll{name: "broken", before: failsOn("c", -1)}, &roll{name: "after"}
		catchUp(t, log, config, before, broken, after)
		before.check(t, "abc", "abc")
		broken.check(t, "ab", "ab")
		after.check(t, "abc", "abc")
		aside := poisoned()
		testkit.Same(t, len(aside), 1)
		testkit.Same(t, aside[0].Metadata.Get(middleware.ReasonForPoisonedKey), `projection broken: version 1 of session "c": a bug`)
		testkit.Same(t, aside[0].Metadata.Get(middleware.PoisonedHandlerKey), "projections")

		write(t, log, "d")
		resumed := &roll{name: "broken"}
		catchUp(t, log, config, resumed)
		resumed.check(t, "abd", "d")
	})
}

func TestAFilterHidesNoErasureAndNothingFromABuiltInProjection(t *testing.T) {
	log := memlog.New()
	write(t, log, "ab")
	dropAll := with(func(message.HandlerFunc) message.HandlerFunc {
		return func(*message.Message) ([]*message.Message, error) { return nil, nil }
	})
	view, sessions := &roll{name: "roll"}, &projections.Sessions{}
	runner := projections.Start(log, dropAll, view, sessions)
	testkit.OK(t, runner.Sync(t.Context()))
	testkit.OK(t, testkit.NewHost(t, log).Session("b").Erase(t.Context()))
	testkit.OK(t, errors.Join(runner.Sync(t.Context()), runner.Close()))
	view.check(t, "b", "b")
	if _, listed := sessions.Get("a"); !listed {
		t.Error("the built-in projection missed an event")
	}
}

func TestAPoisonedErasureIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memlog.New()
		write(t, log, "a")
		testkit.OK(t, testkit.NewHost(t, log).Session("a").Erase(t.Context()))
		poison, _ := poisonQueue(t)
		view := &roll{name: "roll", before: failsOn("a", 2)}
		catchUp(t, log, with(poison), view)
		view.check(t, "a", "a")
	})
}

// stalled is a roll whose Apply lasts as long as its context.
type stalled struct{ roll }

func (*stalled) Apply(ctx context.Context, _ fsm.Event) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAnEventThatCloseCutsShortIsNotPoison(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memlog.New()
		write(t, log, "a")
		poison, poisoned := poisonQueue(t)
		runner := projections.Start(log, with(poison), &stalled{roll{name: "roll"}})
		synctest.Wait()
		testkit.OK(t, runner.Close())
		testkit.Same(t, len(poisoned()), 0)
		view := &roll{name: "roll"}
		catchUp(t, log, projections.Config{}, view)
		view.check(t, "a", "a")
	})
}

func TestApplyGetsTheMessagesContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memlog.New()
		write(t, log, "a")
		poison, poisoned := poisonQueue(t)
		catchUp(t, log, with(poison, middleware.Timeout(time.Second)), &stalled{roll{name: "roll"}})
		reason := poisoned()[0].Metadata.Get(middleware.ReasonForPoisonedKey)
		testkit.Same(t, reason, `projection roll: version 1 of session "a": context deadline exceeded`)
	})
}

func TestDamageIsNotPoison(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := testkit.Rotten(memlog.New(), 2)
		write(t, log, "abcd")
		poison, poisoned := poisonQueue(t)
		config := with(poison)
		strict := projections.Start(log, config, &roll{name: "strict"})
		if err := errors.Join(strict.Sync(t.Context()), strict.Close()); !errors.Is(err, eventlog.ErrCorrupt) {
			t.Fatalf("got %v", err)
		}

		config.IsolateDamaged = true
		view := &roll{name: "roll", before: func(event fsm.Event) error {
			if event.Session == "c" {
				return &eventlog.CorruptError{Cause: errors.New("gap")}
			}
			return nil
		}}
		runner := projections.Start(log, config, view)
		testkit.OK(t, errors.Join(runner.Sync(t.Context()), runner.Close()))
		view.check(t, "ad", "ad")
		testkit.Same(t, fmt.Sprint(runner.Damaged()), "[{b 2 rot} {c 3 gap}]")
		testkit.Same(t, len(poisoned()), 0)
	})
}
