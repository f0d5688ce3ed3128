package projections_test

import (
	"fmt"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

func BenchmarkReplay(b *testing.B) { replay(b, projections.Config{}) }

func BenchmarkReplayThroughMiddleware(b *testing.B) {
	replay(b, with(middleware.Recoverer))
}

func replay(b *testing.B, config projections.Config) {
	const events = 10_000
	log := testkit.NewLog(b)
	host := testkit.NewHost(b, log, turnstile.WithoutSweep())
	for i := range events {
		testkit.OK(b, host.Session(fmt.Sprint(i)).Init(b.Context(), fsm.Init{}))
	}
	config.FromZero = true
	for b.Loop() {
		catchUp(b, log, config, &projections.Inbox{})
	}
	b.ReportMetric(float64(b.N*events)/b.Elapsed().Seconds(), "events/s")
}
