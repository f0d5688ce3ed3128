package otel_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/adapters/otel"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const incoming = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func newHost(t *testing.T, log eventlog.Log, config otel.Config) (*turnstile.Host, *otel.Telemetry) {
	telemetry := testkit.Must(otel.New(config))
	host := testkit.Must(turnstile.New(telemetry.Log(log), turnstile.WithInterceptor(telemetry.Intercept), turnstile.WithoutSweep()))
	t.Cleanup(func() { check(errors.Join(host.Close(), telemetry.Close(), log.Close())) })
	return host, telemetry
}

func tracedHost(t *testing.T) (*turnstile.Host, trace.Tracer, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	host, _ := newHost(t, memlog.New(), otel.Config{TracerProvider: provider})
	return host, provider.Tracer("test"), spans
}

func traceParent(span trace.SpanContext) string {
	return "00-" + span.TraceID().String() + "-" + span.SpanID().String() + "-" + span.TraceFlags().String()
}

// storedTrace creates a session, and returns the trace that its events have.
func storedTrace(ctx context.Context, host *turnstile.Host, session, given string) string {
	return testkit.Must(host.Session(session).Do(ctx, fsm.Init{}, turnstile.Trace(given))).Events[0].Trace
}

func TestATraceIsCarriedFromTheCallToTheRelay(t *testing.T) {
	host, _, spans := tracedHost(t)
	storedTrace(t.Context(), host, "s", incoming)
	span := spans.Ended()[0]
	if span.Name() != "turnstile init" || traceParent(span.Parent()) != incoming {
		t.Errorf("span %q has the parent %s", span.Name(), traceParent(span.Parent()))
	}
	broker := gochannel.NewGoChannel(gochannel.Config{}, nil)
	defer broker.Close()
	events := testkit.Must(broker.Subscribe(t.Context(), bus.TopicEvents))
	defer testkit.Must(bus.StartRelay(host, broker, bus.RelayConfig{Name: "all"})).Close()
	msg, want := <-events, traceParent(span.SpanContext())
	if msg.Metadata["traceparent"] != want || !strings.Contains(string(msg.Payload), `"traceparent":"`+want) {
		t.Errorf("%s is missing from %v %s", want, msg.Metadata, msg.Payload)
	}
}

func TestTheParentOfASpan(t *testing.T) {
	host, tracer, spans := tracedHost(t)
	ctx, outer := tracer.Start(t.Context(), "outer")
	sameTrace := traceParent(outer.SpanContext().WithSpanID(trace.SpanID{1}))
	for i, c := range []struct {
		given, parent string
		links         int
	}{
		{"", traceParent(outer.SpanContext()), 0},
		{sameTrace, traceParent(outer.SpanContext()), 0},
		{incoming, incoming, 1},
	} {
		stored := storedTrace(ctx, host, strconv.Itoa(i), c.given)
		span := spans.Ended()[i]
		if traceParent(span.Parent()) != c.parent || len(span.Links()) != c.links || stored != traceParent(span.SpanContext()) {
			t.Errorf("given %q: parent %s, %d links, stored %s", c.given, traceParent(span.Parent()), len(span.Links()), stored)
		}
	}
}

func TestAPlainTraceIDIsLeftAlone(t *testing.T) {
	host, _, spans := tracedHost(t)
	if stored := storedTrace(t.Context(), host, "s", "trace-7"); stored != "trace-7" || len(spans.Ended()) != 1 {
		t.Errorf("stored %q, with %d spans", stored, len(spans.Ended()))
	}
}

func TestWithoutATracerTheIncomingTraceSurvives(t *testing.T) {
	host, _ := newHost(t, memlog.New(), otel.Config{})
	traced, outer := sdktrace.NewTracerProvider().Tracer("test").Start(t.Context(), "outer")
	sameTrace := traceParent(outer.SpanContext().WithSpanID(trace.SpanID{1}))
	for i, c := range []struct {
		ctx         context.Context
		given, want string
	}{
		{t.Context(), incoming, incoming}, {t.Context(), "", ""}, {traced, incoming, incoming},
		{traced, sameTrace, sameTrace}, {traced, "", traceParent(outer.SpanContext())},
	} {
		if stored := storedTrace(c.ctx, host, strconv.Itoa(i), c.given); stored != c.want {
			t.Errorf("case %d stored %q, not %q", i, stored, c.want)
		}
	}
}

func TestAFailureMarksASpanAndARefusalDoesNot(t *testing.T) {
	host, _, spans := tracedHost(t)
	refusal := host.Session("s").Allow(t.Context(), "p1")
	check(host.Log().Close())
	failure := host.Session("s").Allow(t.Context(), "p1")
	if ended := spans.Ended(); refusal == nil || failure == nil || ended[0].Status().Code != codes.Unset || ended[1].Status().Code != codes.Error {
		t.Errorf("%v is %v, and %v is %v", refusal, ended[0].Status(), failure, ended[1].Status())
	}
}

func newPrometheus(t *testing.T) *otel.Prometheus {
	metrics := testkit.Must(otel.NewPrometheus())
	t.Cleanup(func() { check(metrics.Close()) })
	return metrics
}

func scrape(t *testing.T, metrics http.Handler, want ...string) string {
	t.Helper()
	page := httptest.NewRecorder()
	metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range want {
		if !strings.Contains(page.Body.String(), "\n"+line+"\n") {
			t.Fatalf("%s is missing from\n%s", line, page.Body)
		}
	}
	return page.Body.String()
}

type stuckRunner struct{}

func (stuckRunner) Position() eventlog.Position { return 1 }

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, metrics := memlog.New(), newPrometheus(t)
		host, telemetry := newHost(t, log, otel.Config{MeterProvider: metrics.MeterProvider()})
		check(errors.Join(telemetry.Observe(log), telemetry.ObserveRunner("stuck", log, stuckRunner{})))
		scrape(t, metrics, "turnstile_conflicts_total 0", "turnstile_pending_requests 0", "turnstile_pending_oldest_age_seconds 0")

		session := host.Session("secret")
		check(session.Init(t.Context(), fsm.Init{}))
		rival := testkit.Must(turnstile.New(log))
		defer rival.Close()
		testkit.Must(rival.Session("secret").Do(t.Context(), fsm.Ask{Title: "first"}))
		<-time.After(90 * time.Second)
		testkit.Must(session.Do(t.Context(), fsm.Ask{Title: "second"})) // From a stale cache, so it conflicts once.
		if err := session.Allow(t.Context(), "p9"); err == nil {
			t.Fatal("an unknown request was allowed")
		}
		synctest.Wait()
		page := scrape(t, metrics,
			"turnstile_commits_total 2", "turnstile_events_total 2", "turnstile_conflicts_total 1",
			`turnstile_append_duration_seconds_count{turnstile_outcome="ok"} 2`,
			`turnstile_command_duration_seconds_count{turnstile_command="answer",turnstile_outcome="not_found"} 1`,
			"turnstile_pending_requests 2", "turnstile_pending_oldest_age_seconds 90", "turnstile_log_up 1",
			`turnstile_projection_lag{turnstile_projection="inbox"} 0`, `turnstile_projection_lag{turnstile_projection="stuck"} 2`)
		if strings.Contains(page, "secret") {
			t.Errorf("a session id is a label:\n%s", page)
		}
	})
}

func TestTheGaugesGoOnPastADamagedSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, metrics := testkit.Rotten(memlog.New(), 1), newPrometheus(t)
		host, telemetry := newHost(t, log, otel.Config{MeterProvider: metrics.MeterProvider()})
		check(telemetry.Observe(log))
		for _, id := range []string{"bad", "sound"} {
			check(host.Session(id).Init(t.Context(), fsm.Init{}))
			testkit.Must(host.Session(id).Do(t.Context(), fsm.Ask{}))
		}
		synctest.Wait()
		scrape(t, metrics, "turnstile_pending_requests 1", `turnstile_projection_lag{turnstile_projection="inbox"} 0`)
	})
}

// frozenLog stops answering, as a server that is paused does.
type frozenLog struct {
	eventlog.Log
	frozen atomic.Bool
}

func (l *frozenLog) Head(ctx context.Context) (eventlog.Position, error) {
	if l.frozen.Load() {
		<-ctx.Done()
		return 0, ctx.Err()
	}
	return l.Log.Head(ctx)
}

func TestAScrapeDoesNotHangWhenTheLogIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, metrics := &frozenLog{Log: memlog.New()}, newPrometheus(t)
		_, telemetry := newHost(t, log, otel.Config{MeterProvider: metrics.MeterProvider()})
		check(telemetry.Observe(log))
		scrape(t, metrics, "turnstile_log_up 1")
		log.frozen.Store(true)
		if page := scrape(t, metrics, "turnstile_log_up 0", "turnstile_pending_requests 0"); strings.Contains(page, "projection_lag") {
			t.Errorf("a lag that is unknown is reported:\n%s", page)
		}
	})
}

func TestNothingStartsAfterClose(t *testing.T) {
	host, telemetry := newHost(t, memlog.New(), otel.Config{})
	check(telemetry.Close())
	if err := telemetry.Observe(host.Log()); !errors.Is(err, otel.ErrClosed) {
		t.Error(err)
	}
}
