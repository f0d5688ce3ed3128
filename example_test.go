package turnstile_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

func Example() {
	ctx := context.Background()
	host, err := turnstile.New(memlog.New()) // or a log from package embedded or natslog
	if err != nil {
		panic(err)
	}
	defer host.Close()

	session := host.Session("sess_1")
	if err := session.Init(ctx, fsm.Init{Mode: "ask"}); err != nil {
		panic(err)
	}
	asked, err := session.Do(ctx, fsm.Ask{Title: "go test ./...", Kind: fsm.KindExecute})
	if err != nil {
		panic(err)
	}

	operator := turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: "operator"})
	fmt.Println("first:", session.Allow(ctx, asked.Permission, operator))
	if lost, ok := errors.AsType[*fsm.SettledError](session.Deny(ctx, asked.Permission)); ok {
		fmt.Println("second: already", lost.Resolution.Outcome, "by", lost.Resolution.Actor)
	}
	// Output:
	// first: <nil>
	// second: already allowed by user:operator
}
