package otel_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/otel"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const rules = `rules:
- {name: looking, effect: allow, kinds: [read]}
- {name: running, effect: ask, kinds: [execute]}`

func linesOf(page, prefix string) (lines []string) {
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, prefix) {
			lines = append(lines, strings.ReplaceAll(strings.TrimSpace(strings.TrimPrefix(line, prefix)), "turnstile_", ""))
		}
	}
	return lines
}

func TestTheOutcomesOfTheWholeLogAreCountedFromTheStartOfTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, metrics := memlog.New(), newPrometheus(t)
		_, telemetry := newHost(t, log, otel.Config{MeterProvider: metrics.MeterProvider()})
		other := testkit.NewHost(t, log)
		testkit.Must(other.ApplyPolicy(t.Context(), []byte(rules)))
		session := other.Session("s")
		check(session.Init(t.Context(), fsm.Init{}))
		ask := func(a fsm.Ask) { testkit.Must(session.Do(t.Context(), a)) }
		ask(fsm.Ask{Title: "history", Kind: fsm.KindRead})
		ask(fsm.Ask{Title: "make", Kind: fsm.KindExecute})
		<-time.After(time.Minute)

		check(telemetry.Observe(log))
		check(session.Deny(t.Context(), "p2"))
		ask(fsm.Ask{Title: "look", Kind: fsm.KindRead})
		ask(fsm.Ask{Title: "late", Timeout: time.Second})
		testkit.Must(other.Session("imported").Do(t.Context(), fsm.Import{
			Mark:     fsm.Mark{Source: "old", Count: 1},
			Commands: []fsm.Command{fsm.Open{}, fsm.Ask{Title: "old"}, fsm.Cancel{Permission: "p1"}},
		}))
		<-time.After(time.Minute)
		page := scrape(t, metrics, `turnstile_answer_duration_seconds_sum{turnstile_outcome="denied",turnstile_rule="running",turnstile_via="answer"} 60`)
		testkit.Same(t, linesOf(page, "turnstile_outcomes_total"), []string{
			`{outcome="allowed",rule="looking",via="rule"} 1`,
			`{outcome="denied",rule="running",via="answer"} 1`,
			`{outcome="expired",rule="",via="deadline"} 1`,
		})
		testkit.Same(t, len(linesOf(page, "turnstile_answer_duration_seconds_count")), 2)
	})
}

func TestARequestFromBeforeTheCheckpointIsTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, metrics := memlog.New(), newPrometheus(t)
		host, telemetry := newHost(t, log, otel.Config{MeterProvider: metrics.MeterProvider()})
		session := host.Session("s")
		check(session.Init(t.Context(), fsm.Init{}))
		testkit.Must(session.Do(t.Context(), fsm.Ask{Title: strings.Repeat("large", 2000)}))
		for range 1000 {
			check(session.Allow(t.Context(), testkit.Must(session.Do(t.Context(), fsm.Ask{Title: "filler"})).Permission))
		}
		earlier := testkit.Must(otel.New(otel.Config{}))
		check(earlier.Observe(log))
		<-time.After(time.Minute)
		check(errors.Join(earlier.Close(), telemetry.Observe(log), session.Allow(t.Context(), "p1")))
		synctest.Wait()
		scrape(t, metrics, `turnstile_answer_duration_seconds_sum{turnstile_outcome="allowed",turnstile_rule="",turnstile_via="answer"} 60`)
	})
}

func TestAHostCountsEachRequestOfItsAgentsOnceWhoeverAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, metrics := memlog.New(), newPrometheus(t)
		host, _ := newHost(t, log, otel.Config{MeterProvider: metrics.MeterProvider()})
		other := testkit.NewHost(t, log, turnstile.WithoutSweep())
		testkit.Must(other.ApplyPolicy(t.Context(), []byte(rules)))
		link := testkit.Must(host.Session("s").Attach(t.Context(), fsm.Attach{}))
		go func() {
			for _, err := range link.Work(t.Context()) {
				if err != nil {
					return
				}
			}
		}()
		options := []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}, {ID: "no", Kind: fsm.RejectOnce}}
		for key, kind := range []fsm.ToolKind{fsm.KindExecute, fsm.KindExecute, fsm.KindRead, fsm.KindEdit} {
			link.Record(fsm.Ask{Key: string(rune('a' + key)), Title: "do", Kind: kind, Options: options})
		}
		<-time.After(5 * time.Second)
		check(errors.Join(other.Session("s").Allow(t.Context(), "p1"), other.Session("s").Deny(t.Context(), "p2")))
		<-time.After(time.Second)
		check(link.Detach(t.Context()))
		page := scrape(t, metrics, `turnstile_agent_answer_duration_seconds_sum{turnstile_outcome="allowed",turnstile_rule="running",turnstile_via="answer"} 5`)
		testkit.Same(t, linesOf(page, "turnstile_agent_outcomes_total"), []string{
			`{outcome="abandoned",rule="",via="detach"} 1`,
			`{outcome="allowed",rule="looking",via="rule"} 1`,
			`{outcome="allowed",rule="running",via="answer"} 1`,
			`{outcome="denied",rule="running",via="answer"} 1`,
		})
	})
}
