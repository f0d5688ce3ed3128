package projections_test

import (
	"context"
	"fmt"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

func Example() {
	ctx, log := context.Background(), memlog.New()
	host, err := turnstile.New(log)
	if err != nil {
		panic(err)
	}
	defer host.Close()

	var sessions projections.Sessions
	runner := projections.Start(log, projections.Config{}, &sessions)
	defer runner.Close()

	result, err := host.Session("sess_1").Do(ctx, fsm.Init{Mode: "read-only", Model: "glm-5.1"})
	if err != nil {
		panic(err)
	}
	if err := runner.Wait(ctx, result.Position); err != nil {
		panic(err)
	}
	session, _ := sessions.Get("sess_1")
	fmt.Println(session.Phase, session.Mode, session.Level, session.Model)
	// Output: idle read-only plan glm-5.1
}
