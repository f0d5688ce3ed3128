package otel

import (
	"context"
	"errors"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.opentelemetry.io/otel/metric"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/inbox"
)

// maxOpen bounds the open requests that a tally remembers.
const maxOpen = 10_000

// tally counts how requests end, and times those that waited.
type tally struct {
	outcomes metric.Int64Counter
	waits    metric.Float64Histogram
	open     *lru.Cache[requestKey, asked]
}

type requestKey struct{ session, permission string }

// asked is what a tally needs of a request.
type asked struct {
	time time.Time
	// rule is the first that sent the request to a person.
	rule     string
	imported bool
}

func askedOf(request fsm.Request) asked {
	a := asked{time: request.Time, imported: request.Imported()}
	if len(request.Demands) > 0 {
		a.rule = strings.Clone(request.Demands[0].Rule)
	}
	return a
}

func newTally(meter metric.Meter, prefix, whose string) (*tally, error) {
	outcomes, err1 := meter.Int64Counter(prefix+".outcomes",
		metric.WithUnit("{request}"), metric.WithDescription("Settled permission requests of "+whose+"."))
	waits, err2 := meter.Float64Histogram(prefix+".answer.duration",
		metric.WithUnit("s"), metric.WithDescription("Time from a permission request of "+whose+" to its end, if it waited."),
		metric.WithExplicitBucketBoundaries(.1, .5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 4*3600, 24*3600))
	open, err3 := lru.New[requestKey, asked](maxOpen)
	return &tally{outcomes, waits, open}, errors.Join(err1, err2, err3)
}

func (t *tally) raise(request fsm.Request) {
	// A decoded string would keep the whole request in memory.
	t.open.Add(requestKey{strings.Clone(request.Session), strings.Clone(request.ID)}, askedOf(request))
}

// forget returns a request that was raised, to one caller only.
func (t *tally) forget(session, permission string) (asked, bool) {
	key := requestKey{session, permission}
	request, _ := t.open.Peek(key)
	return request, t.open.Remove(key)
}

func (t *tally) count(ctx context.Context, request asked, end fsm.Resolution) {
	rule := request.rule
	if end.Via == fsm.ViaRule {
		rule = strings.Clone(end.Actor.ID)
	}
	labels := metric.WithAttributes(
		keyOutcome.String(strings.Clone(string(end.Outcome))), keyVia.String(strings.Clone(string(end.Via))), keyRule.String(rule))
	t.outcomes.Add(ctx, 1, labels)
	if waited := end.Time.Sub(request.time); waited > 0 || end.Via == fsm.ViaAnswer {
		t.waits.Record(ctx, waited.Seconds(), labels)
	}
}

// takeOwn counts the requests of the host's links from its own commands. An answer
// that was given on another host shows when the link releases it.
func (t *tally) takeOwn(ctx context.Context, decision fsm.Decision) {
	for _, event := range decision.Events {
		var end fsm.Resolution
		switch data := event.Data.(type) {
		case fsm.PermissionRequested:
			if data.Epoch != 0 && !decision.State.Link.Remote {
				t.raise(data.Request)
			}
		case fsm.PermissionResolved:
			end = data.Resolution
		case fsm.PermissionReleased:
			end, _ = decision.State.Resolution(data.Permission)
		}
		if end.Permission == "" {
			continue
		}
		if request, ok := t.forget(event.Session, end.Permission); ok {
			t.count(ctx, request, end)
		}
	}
}

// logTally counts the requests of a whole log, from the events that feed an inbox.
type logTally struct {
	tally *tally
	inbox *inbox.Queue
	// since leaves out what the inbox replays, and the history in a backup.
	since time.Time
}

func (l logTally) take(event fsm.Event) {
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		l.tally.raise(data.Request)
	case fsm.PermissionResolved:
		request, ok := l.tally.forget(event.Session, data.Permission)
		if !ok {
			request, ok = l.recall(event.Session, data.Permission)
		}
		if ok && !request.imported && !event.Time.Before(l.since) {
			l.tally.count(context.Background(), request, data.Resolution)
		}
	}
}

// recall finds a request from before the inbox's checkpoint. Of a large one, that
// keeps only the time.
func (l logTally) recall(session, permission string) (asked, bool) {
	switch entry := l.inbox.Find(session, permission); {
	case entry == nil:
		return asked{}, false
	case entry.Whole():
		return askedOf(entry.Request), true
	default:
		return asked{time: entry.Time}, true
	}
}
