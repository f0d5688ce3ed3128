package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

func answerRow(ctx context.Context, t *trial) (samples, error) {
	baseline, err := t.exchanges(ctx, false)
	if err != nil {
		return samples{}, err
	}
	logs, err := t.sharedStore(ctx, 1)
	if err != nil {
		return samples{}, err
	}
	return t.compare(ctx, t.rounds, t.answers(logs, 0, askDirectly), baseline)
}

func linkAnswerRow(ctx context.Context, t *trial) (samples, error) {
	baseline, err := t.exchanges(ctx, true)
	if err != nil {
		return samples{}, err
	}
	logs, err := t.sharedStore(ctx, 1)
	if err != nil {
		return samples{}, err
	}
	return t.compare(ctx, t.rounds, t.answers(logs, 0, askThroughLink), baseline)
}

// exchanges times the publishes of a request and its answer, and with release a third,
// as a link records before it passes on an allow. It has the same two connections as
// Turnstile: the one that asks is in the server's process, and the other comes over loopback.
func (t *trial) exchanges(ctx context.Context, release bool) (side, error) {
	asker, s, err := t.startBare(ctx)
	if err != nil {
		return nil, err
	}
	nc, err := t.connect(s)
	if err != nil {
		return nil, err
	}
	answerer, err := newBare(ctx, nc, 1)
	if err != nil {
		return nil, err
	}
	subject := &bareSessions(1)[0]
	return func(ctx context.Context) (float64, error) {
		return t.medianTime(func() (time.Duration, error) {
			return timed(func() error {
				subject.done = stepAsk
				err := errors.Join(asker.publish(ctx, subject), answerer.publish(ctx, subject))
				if err != nil || !release {
					return err
				}
				subject.done = stepSetMode // the shortest commit, as a release is
				return asker.publish(ctx, subject)
			})
		})
	}, nil
}

// ask raises one request, and returns how it ended.
type ask func(context.Context) (fsm.Resolution, error)

// asking prepares a session for requests, for the length of a turn.
type asking func(ctx context.Context, turn *trial, session *turnstile.Session) (ask, error)

func askDirectly(_ context.Context, _ *trial, session *turnstile.Session) (ask, error) {
	return func(ctx context.Context) (fsm.Resolution, error) { return session.Ask(ctx, request(0)) }, nil
}

func askThroughLink(ctx context.Context, turn *trial, session *turnstile.Session) (ask, error) {
	link, err := session.Attach(ctx, fsm.Attach{How: fsm.OpenedAgain, Report: fsm.Report{Mode: opening().Mode, Model: opening().Model}})
	if err != nil {
		return nil, err
	}
	turn.onClose(func() error { return link.Detach(ctx) })
	var asked int
	return func(ctx context.Context) (fsm.Resolution, error) {
		asked++
		command := request(0)
		command.Key = strconv.Itoa(asked)
		command.Options = []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}, {ID: "no", Kind: fsm.RejectOnce}}
		link.Record(command)
		for work, err := range link.Work(ctx) {
			if err != nil {
				return fsm.Resolution{}, err
			}
			if len(work.Replies) > 0 {
				return work.Replies[0], nil
			}
		}
		return fsm.Resolution{}, errors.New("the link ended without a reply")
	}, nil
}

func watchedRow(ctx context.Context, t *trial) (samples, error) {
	logs, err := t.sharedStore(ctx, 1+t.watched)
	if err != nil {
		return samples{}, err
	}
	return t.compare(ctx, t.rounds, t.answers(logs, t.watched, askDirectly), t.answers(logs, 0, askDirectly))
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

// answers times requests on one host while another answers. Both also watch some
// other sessions.
func (t *trial) answers(logs [2]eventlog.Log, watched int, prepare asking) side {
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
			ask, err := prepare(ctx, turn, hosts[0].Session(sessionID(0)))
			if err != nil {
				return err
			}
			latency, err = t.converse(ctx, ask, hosts[1].Session(sessionID(0)))
			return err
		})
		return latency, err
	}
}

func (t *trial) converse(ctx context.Context, ask ask, answerer *turnstile.Session) (float64, error) {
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
			resolution, err := ask(ctx)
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
