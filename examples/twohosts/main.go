// Command twohosts shares one session between two hosts. An agent on the first
// asks to leave plan mode, and an operator on the second answers.
//
// Each host opens the directory for itself, as it would in a process of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "twohosts")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	hosts, ctx := errgroup.WithContext(ctx)
	hosts.Go(func() error { return onHost(ctx, dir, fsm.Actor{Kind: fsm.ActorAgent, ID: "planner"}, agent) })
	hosts.Go(func() error { return onHost(ctx, dir, fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}, operator) })
	return hosts.Wait()
}

func onHost(ctx context.Context, dir string, actor fsm.Actor, work func(context.Context, *turnstile.Session) error) error {
	store, err := embedded.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer store.Close()
	host, err := turnstile.New(store, turnstile.WithActor(actor))
	if err != nil {
		return err
	}
	defer host.Close()
	return work(ctx, host.Session("sess_1"))
}

func agent(ctx context.Context, session *turnstile.Session) error {
	modes := []fsm.Choice{{ID: "plan"}, {ID: "auto-edit"}}
	if err := session.Init(ctx, fsm.Init{Modes: modes, Mode: "plan"}); err != nil {
		return err
	}
	answer, err := session.Ask(ctx, fsm.Ask{
		Title: "Start on the plan?", Kind: fsm.KindSwitchMode,
		Options: []fsm.Option{{ID: "auto-edit", Kind: fsm.AllowOnce}, {ID: "keep-planning", Kind: fsm.RejectOnce}},
	})
	if err != nil {
		return err
	}
	state, err := session.State(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("agent: %s by %s, now in %s mode\n", answer.Outcome, answer.Actor, state.Mode)

	lost, ok := errors.AsType[*fsm.SettledError](session.Deny(ctx, answer.Permission))
	if !ok {
		return errors.New("a second answer was not told of the first")
	}
	fmt.Println("agent: a second answer loses; the request stays", lost.Resolution.Outcome)
	return nil
}

func operator(ctx context.Context, session *turnstile.Session) error {
	for event, err := range session.Watch(ctx, 0) {
		if err != nil {
			return err
		}
		if request, ok := event.Data.(fsm.PermissionRequested); ok {
			fmt.Printf("operator: allowing %q\n", request.Title)
			return session.Allow(ctx, request.ID)
		}
	}
	return nil
}
