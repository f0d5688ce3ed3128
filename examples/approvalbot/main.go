// Approvalbot answers routine permission requests over a message bus, and leaves
// the rest to a person. The bot is in bot.go; this file gives it a host, a bus and
// an agent to answer.
//
//	go run ./examples/approvalbot
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	store := memlog.New()
	defer store.Close()
	host, err := turnstile.New(store)
	if err != nil {
		return err
	}
	defer host.Close()

	// Any Watermill pub/sub fits here: NATS, Kafka, AMQP, SQL.
	broker := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	defer broker.Close()

	relay, err := bus.StartRelay(host, broker, bus.RelayConfig{Name: "approvals", Types: []string{"permission_requested"}})
	if err != nil {
		return err
	}
	defer relay.Close()
	// Only the bot can publish to this broker, so it can be believed about its name.
	handler, err := bus.NewHandler(host, broker, bus.HandlerConfig{Identify: bus.TrustClaims})
	if err != nil {
		return err
	}
	bot, err := message.NewRouter(message.RouterConfig{}, nil)
	if err != nil {
		return err
	}
	bot.AddHandler("approvalbot", bus.TopicEvents, broker, bus.TopicCommands, broker, answer)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	services, ctx := errgroup.WithContext(ctx)
	services.Go(func() error { return handler.Serve(ctx, broker) })
	services.Go(func() error { return bot.Run(ctx) })
	err = agent(ctx, host.Session("sess_1"), out)
	stop()
	return errors.Join(err, services.Wait())
}

// agent asks three times. No person is here to answer the last, so it expires.
func agent(ctx context.Context, session *turnstile.Session, out io.Writer) error {
	if err := session.Init(ctx, fsm.Init{Mode: "ask"}); err != nil {
		return err
	}
	for _, ask := range []fsm.Ask{
		{Title: "git status", Kind: fsm.KindExecute, Input: json.RawMessage(`{"command":"git status"}`)},
		{Title: "Delete go.mod", Kind: fsm.KindDelete, Paths: []string{"go.mod"}},
		{Title: "git push", Kind: fsm.KindExecute, Input: json.RawMessage(`{"command":"git push"}`), Timeout: 500 * time.Millisecond},
	} {
		resolution, err := session.Ask(ctx, ask)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%-14s %s by %s\n", ask.Title, resolution.Outcome, resolution.Actor)
	}
	return nil
}
