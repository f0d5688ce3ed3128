package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

const (
	watchedSessions = 16
	// reportEvery bounds what goes unchecked of an observer that is killed.
	reportEvery = 64
	// recent is the age up to which a request is worth answering.
	recent = 10 * time.Second
)

// observers are a host's readers: a watch of the whole log, watches of some
// sessions, a projection that resumes from any host's checkpoint, and the lists.
type observers struct {
	*Workload
	whole, projection *tally
	sessions          []*tally
	runner            *projections.Runner
	stop              context.CancelFunc
	watching          sync.WaitGroup
}

func (w *Workload) observe() *observers {
	ctx, stop := context.WithCancel(context.Background())
	o := &observers{Workload: w, stop: stop, whole: w.tally("watch", ""), projection: w.tally("projection", "")}
	o.runner = projections.Start(w.host.Log(), projections.Config{OnError: w.excuse}, o.projection)
	o.watching.Go(func() { o.watchLog(ctx) })
	all := shared()
	for _, i := range rand.New(rand.NewPCG(w.Seed, 0)).Perm(len(all))[:watchedSessions] {
		seen := w.tally("watch", all[i])
		o.sessions = append(o.sessions, seen)
		o.watching.Go(func() { o.watchSession(ctx, all[i], seen) })
	}
	// Asking for the lists starts them, so that they go through the faults too.
	o.watching.Go(func() { _, err := o.views(ctx); w.excuse(err) })
	return o
}

func (o *observers) watchLog(ctx context.Context) {
	for entry, err := range o.host.Watch(ctx, eventlog.Cursor{}) {
		if err != nil {
			o.ended(ctx, err)
			return
		}
		o.whole.add(entry.Event)
		if asked, ok := entry.Event.Data.(fsm.PermissionRequested); ok && time.Since(asked.Time) < recent {
			select {
			case o.requests <- asked.Request:
			default:
			}
		}
	}
}

func (o *observers) watchSession(ctx context.Context, session string, seen *tally) {
	for event, err := range o.host.Session(session).Watch(ctx, 0) {
		if err != nil {
			o.ended(ctx, err)
			return
		}
		seen.add(event)
	}
}

// ended takes the error of a watch, which should outlast any outage.
func (o *observers) ended(ctx context.Context, err error) {
	if ctx.Err() == nil {
		o.report(history.Line{Problem: fmt.Sprintf("%s: a watch ended: %v", o.Name, err)})
	}
}

func (o *observers) views(ctx context.Context) (*history.Views, error) {
	listed, err := o.host.Sessions(ctx, projections.Query{})
	if err != nil {
		return nil, err
	}
	pending, err := o.host.Pending(ctx, projections.Query{})
	return &history.Views{Host: o.Name, Sessions: listed.Items, Pending: len(pending.Items)}, err
}

func (o *observers) finish(ctx context.Context) error {
	views, err := o.views(ctx)
	if err == nil {
		o.report(history.Line{Views: views})
		lengths := map[string]int{}
		for _, session := range views.Sessions {
			lengths[session.ID] = int(session.Version)
			lengths[""] += int(session.Version)
		}
		for _, t := range append(o.sessions, o.whole, o.projection) {
			t.finish(ctx, lengths[t.session])
		}
	}
	o.stop()
	o.watching.Wait()
	return errors.Join(err, o.runner.Close())
}

// tally is what one observer has seen. It is also a [projections.Checkpointer].
type tally struct {
	recorder          *recorder
	observer, session string

	mu    sync.Mutex
	chain history.Chain
}

func (w *Workload) tally(kind, session string) *tally {
	return &tally{recorder: w.recorder, observer: kind + " on " + w.Name, session: session}
}

func (t *tally) add(event fsm.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.chain = t.chain.Add(event)
	if t.chain.Events%reportEvery == 0 {
		t.report(t.chain, false)
	}
}

func (t *tally) seen() history.Chain {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.chain
}

func (t *tally) finish(ctx context.Context, events int) {
	for t.seen().Events < events && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	t.report(t.seen(), true)
}

func (t *tally) report(chain history.Chain, final bool) {
	t.recorder.report(history.Line{Progress: &history.Progress{Observer: t.observer, Session: t.session, Chain: chain, Final: final}})
}

func (*tally) Name() string { return "tally" }

func (t *tally) Apply(_ context.Context, event fsm.Event) error {
	t.add(event)
	return nil
}

func (t *tally) Checkpoint() ([]byte, error) { return json.Marshal(t.seen()) }

func (t *tally) Restore(data []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.chain = (history.Chain{})
	if data == nil {
		return nil
	}
	return json.Unmarshal(data, &t.chain)
}
