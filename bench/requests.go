package main

import (
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/projections"
)

const (
	// askingSessions share the requests of a store, and requestsPerCommit fills it quickly.
	askingSessions    = 10
	requestsPerCommit = 100
	// heapSamples is how often the heap is measured in one reading of a log.
	heapSamples = 8
	// replaySessionBudget is the heap that a replay may take for a session.
	replaySessionBudget = 256

	allowTests = "rules: [{name: tests, effect: allow, commands: ['go test *']}]"
)

// requestsJob reads all requests of a store, and checks their number.
type requestsJob func(ctx context.Context, host *turnstile.Host, requests int) error

func auditAll(ctx context.Context, host *turnstile.Host, requests int) error {
	rows := 0
	for _, err := range host.Audit(ctx, projections.AuditQuery{}) {
		if err != nil {
			return err
		}
		rows++
	}
	if rows != requests {
		return fmt.Errorf("the audit has %d rows, not %d", rows, requests)
	}
	return nil
}

func replayAll(ctx context.Context, host *turnstile.Host, requests int) error {
	replay, err := host.ReplayPolicy(ctx, []byte(allowTests), time.Time{})
	if want := max(0, requests-2); err == nil && (replay.Allow != requests || replay.OverruledCount < want) {
		err = fmt.Errorf("the replay allows %d of %d requests and overrules %d", replay.Allow, requests, replay.OverruledCount)
	}
	return err
}

// requestsHeapRow sets the most heap that a job takes over the same for a tenth of the requests.
func requestsHeapRow(job requestsJob) measure {
	return func(ctx context.Context, t *trial) (samples, error) {
		at := func(requests int) side {
			return func(ctx context.Context) (heap float64, err error) {
				err = t.scoped(func(t *trial) error {
					log, err := t.requestsStore(ctx, requests)
					if err == nil {
						heap, err = t.peakHeap(ctx, log, job, requests)
					}
					return err
				})
				return heap / (1 << 20), err
			}
		}
		return t.compare(ctx, 1, at(t.archive), at(t.archive/10))
	}
}

// replaySessionsRow measures sessions that have a directory and labels, and no request.
func replaySessionsRow(ctx context.Context, t *trial) (samples, error) {
	log, err := t.newStoreAsGuest(ctx)
	if err == nil {
		err = withHost(log, func(host *turnstile.Host) error { return create(ctx, host, 0, t.fleet) })
	}
	if err != nil {
		return samples{}, err
	}
	heap, err := t.peakHeap(ctx, log, replayAll, 0)
	return samples{turnstile: []float64{heap / float64(t.fleet)}, baseline: []float64{replaySessionBudget}}, err
}

// peakHeap returns the most live heap that a job adds, in bytes.
func (t *trial) peakHeap(ctx context.Context, log eventlog.Log, job requestsJob, requests int) (float64, error) {
	head, err := log.Head(ctx)
	if err != nil {
		return 0, err
	}
	sampled := &heapSampler{Log: log, every: max(1, head/heapSamples)}
	before := liveHeap()
	took, err := timed(func() error {
		return withHostWithoutSweep(sampled, func(host *turnstile.Host) error { return job(ctx, host, requests) })
	})
	fmt.Fprintf(t.progress, "read %d requests in %d commits (%s)\n", requests, head, took.Round(time.Millisecond))
	// A small job can take less than what was freed meanwhile.
	return max(1, sampled.peak-before), err
}

// heapSampler measures the heap from within a reading of the log, while its reader stands still.
type heapSampler struct {
	eventlog.Log
	every eventlog.Position
	peak  float64
}

func (s *heapSampler) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		for commit, err := range s.Log.Follow(ctx, after, want) {
			if commit.Position%s.every == 0 {
				s.peak = max(s.peak, liveHeap())
			}
			if !yield(commit, err) {
				return
			}
		}
	}
}

// requestsStore opens a store of requests, which is filled once in a run.
func (t *trial) requestsStore(ctx context.Context, requests int) (eventlog.Log, error) {
	dir := filepath.Join(t.dir, "requests-"+strconv.Itoa(requests))
	_, missing := os.Stat(dir)
	log, err := t.openAsGuest(ctx, dir)
	if err == nil && missing != nil {
		err = fillWithRequests(ctx, log, requests)
	}
	return log, err
}

// fillWithRequests stores the worst case. The first request stays pending, the second is
// answered last of all, and a person denies every other at once.
func fillWithRequests(ctx context.Context, log eventlog.Log, requests int) error {
	early := &scribe{log: log, session: "early"}
	if err := early.write(ctx, fsm.SessionInitialized{}, early.ask(), early.ask()); err != nil {
		return err
	}
	err := each(askingSessions, askingSessions, func(i int) error {
		s := &scribe{log: log, session: sessionID(i)}
		events := []fsm.Payload{fsm.SessionInitialized{Cwd: "/project", Labels: commonLabels}}
		for n := 2 + i; n < requests; n += askingSessions {
			events = append(events, s.ask(), s.deny())
			if s.requests%requestsPerCommit == 0 || n+askingSessions >= requests {
				if err := s.write(ctx, events...); err != nil {
					return err
				}
				events = events[:0]
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return early.write(ctx, early.deny())
}

// scribe writes one session's events without deciding them.
type scribe struct {
	log      eventlog.Log
	session  string
	requests int
	version  uint64
	position eventlog.Position
}

var reviewer = fsm.Actor{Kind: fsm.ActorUser, ID: "reviewer"}

func (s *scribe) permission() string { return "p" + strconv.Itoa(s.requests) }

func (s *scribe) ask() fsm.Payload {
	s.requests++
	command := "go test ./pkg" + strconv.Itoa(s.requests)
	return fsm.PermissionRequested{Request: fsm.Request{
		ID: s.permission(), Session: s.session, Title: "Run the tests", Kind: fsm.KindExecute, Time: time.Now(),
		Command: command, Input: fmt.Appendf(nil, `{"command":%q}`, command),
		Options: []fsm.Option{{ID: "allow", Kind: fsm.AllowOnce}, {ID: "deny", Kind: fsm.RejectOnce}},
	}}
}

// deny answers the newest request.
func (s *scribe) deny() fsm.Payload {
	return fsm.PermissionResolved{Resolution: fsm.Resolution{
		Permission: s.permission(), Outcome: fsm.Denied, Option: "deny", Via: fsm.ViaAnswer, Actor: reviewer, Time: time.Now(),
	}}
}

func (s *scribe) write(ctx context.Context, payloads ...fsm.Payload) error {
	events := make([]fsm.Event, len(payloads))
	for i, payload := range payloads {
		s.version++
		events[i] = fsm.Event{Session: s.session, Version: s.version, Time: time.Now(), Actor: reviewer, Data: payload}
	}
	commit, err := codec.Commit(reviewer, events)
	if err == nil {
		s.position, err = s.log.Append(ctx, commit, s.position)
	}
	return err
}
