package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// answerRow gives both sides the same two connections: the one that asks is in
// the server's process, and the one that answers comes over loopback.
func answerRow(ctx context.Context, t *trial) (samples, error) {
	asker, s, err := t.startBare(ctx)
	if err != nil {
		return samples{}, err
	}
	nc, err := t.connect(s)
	if err != nil {
		return samples{}, err
	}
	answerer, err := newBare(ctx, nc, 1)
	if err != nil {
		return samples{}, err
	}
	subject := bareSession{subject: "bare." + sessionID(0)}
	twoAppends := func(ctx context.Context) (float64, error) {
		return t.medianTime(func() (time.Duration, error) {
			subject.done = stepAsk
			return timed(func() error { return errors.Join(asker.publish(ctx, &subject), answerer.publish(ctx, &subject)) })
		})
	}
	logs, err := t.sharedStore(ctx, 1)
	if err != nil {
		return samples{}, err
	}
	return t.compare(ctx, t.rounds, t.answers(logs, 0), twoAppends)
}

func watchedRow(ctx context.Context, t *trial) (samples, error) {
	logs, err := t.sharedStore(ctx, 1+t.watched)
	if err != nil {
		return samples{}, err
	}
	return t.compare(ctx, t.rounds, t.answers(logs, t.watched), t.answers(logs, 0))
}

// sharedStore opens a store of new sessions twice: as its holder, and as a guest.
func (t *trial) sharedStore(ctx context.Context, sessions int) (logs [2]eventlog.Log, err error) {
	dir, err := t.tempDir()
	for i := 0; i < len(logs) && err == nil; i++ {
		logs[i], err = t.openStore(ctx, dir)
	}
	if err != nil {
		return logs, err
	}
	return logs, withHost(logs[0], func(host *turnstile.Host) error { return create(ctx, host, 0, sessions) })
}

// answers times Ask on one host while another answers. Both also watch some
// other sessions.
func (t *trial) answers(logs [2]eventlog.Log, watched int) side {
	return func(ctx context.Context) (latency float64, err error) {
		err = t.scoped(func(turn *trial) error {
			var hosts [2]*turnstile.Host
			for i, log := range logs {
				if hosts[i], err = turn.newHost(log); err == nil {
					err = turn.watchOthers(ctx, hosts[i], watched)
				}
				if err != nil {
					return err
				}
			}
			latency, err = t.converse(ctx, hosts[0].Session(sessionID(0)), hosts[1].Session(sessionID(0)))
			return err
		})
		return latency, err
	}
}

func (t *trial) converse(ctx context.Context, asker, answerer *turnstile.Session) (float64, error) {
	state, err := answerer.State(ctx)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var answering sync.WaitGroup
	defer answering.Wait()
	defer cancel(nil)
	answering.Go(func() { cancel(allowAll(ctx, answerer, state.Version)) })
	return t.medianTime(func() (time.Duration, error) {
		return timed(func() error {
			resolution, err := asker.Ask(ctx, request(0))
			if err == nil && !resolution.Allowed() {
				err = fmt.Errorf("the request was %s, not allowed", resolution.Outcome)
			}
			return errors.Join(err, context.Cause(ctx))
		})
	})
}

func allowAll(ctx context.Context, session *turnstile.Session, after uint64) error {
	for event, err := range session.Watch(ctx, after) {
		if asked, ok := event.Data.(fsm.PermissionRequested); ok {
			err = session.Allow(ctx, asked.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// watchOthers returns once the watches of some sessions have delivered their history.
func (t *trial) watchOthers(ctx context.Context, host *turnstile.Host, sessions int) error {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	t.onClose(func() error { cancel(); watching.Wait(); return nil })
	return each(sessions, 16, func(i int) error {
		live := make(chan error, 1)
		report := live
		watching.Go(func() {
			for event, err := range host.Session(sessionID(1+i)).Watch(ctx, 0) {
				if report != nil && (err != nil || event.Last) {
					report <- err
					report = nil
				}
			}
		})
		return <-live
	})
}
