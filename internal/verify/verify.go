// Package verify checks that a store's commits make sense, and that what is derived
// from them agrees.
//
// It changes nothing, and other hosts may go on writing. It goes on past damage: what
// is wrong with the store is a [Problem] with a remedy, and an error means only that
// a check could not be made.
package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/internal/states"
)

// Findings is what was compared with the log, and what is wrong.
type Findings struct {
	Snapshots   int
	Checkpoints int
	Problems    []Problem
}

// Problem is one thing that is wrong. It converts to turnstile.Problem, which explains it.
type Problem struct {
	Session  string
	Position eventlog.Position
	Cause    string
	Remedy   string
}

const (
	remedyHistory = "erase the session, or restore an export into an empty namespace"
	remedyLog     = "restore an export into an empty namespace"
	remedyPolicy  = "restore an export into an empty namespace, and check its policy and freezes"
	remedyLoss    = "restore an export into an empty namespace, or accept the loss with a rebuild"
	remedyRebuild = "rebuild, and restart the hosts that are running"
	remedyErase   = "erase the session again, or prune"
	remedyParts   = "rebuild"
	remedyUpgrade = "verify with a later release"
)

// Store checks a log, its snapshots and the checkpoints of the host's projections.
// Beside an error it returns what it had found so far.
func Store(ctx context.Context, reader pass.Reader, cache *states.Cache, tally *pass.Tally) (Findings, error) {
	v := verifier{
		log: reader.Log, reader: reader, states: cache, checkpoints: checkpoint.ForProjections(reader.Log),
		tally: tally, histories: map[string]*history{},
	}
	err := v.run(ctx)
	return v.found, err
}

// verifier is one call of Store.
type verifier struct {
	log         eventlog.Log
	reader      pass.Reader
	states      *states.Cache
	checkpoints checkpoint.Store

	tally     *pass.Tally
	found     Findings
	histories map[string]*history
	models    []*modelCheck
	position  eventlog.Position
	// damaged says that the log is no longer a yardstick for the projections.
	damaged bool
}

func (v *verifier) run(ctx context.Context) (err error) {
	v.models, err = v.loadModelChecks(ctx)
	if err != nil {
		return err
	}
	// The second pass finds the tombstone of whatever was purged during the first.
	for range 2 {
		if err := v.readLog(ctx); err != nil {
			return err
		}
	}
	if err := v.checkErasures(ctx); err != nil {
		return err
	}
	if err := v.checkSnapshots(ctx); err != nil {
		return err
	}
	if err := v.checkParts(ctx); err != nil {
		return err
	}
	return v.checkModels()
}

func (v *verifier) checkParts(ctx context.Context) error {
	for _, store := range []checkpoint.Store{v.states.Snapshots(), v.checkpoints} {
		parts, err := store.Abandoned(ctx)
		if err != nil {
			return err
		}
		if len(parts) > 0 {
			v.problem("", 0, remedyParts, "parts among the %s were left by writes that never finished: %d", store.Bucket, len(parts))
		}
	}
	return nil
}

func (v *verifier) problem(session string, position eventlog.Position, remedy, format string, args ...any) {
	if session == fsm.NamespaceID && remedy == remedyHistory {
		remedy = remedyPolicy
	}
	v.found.Problems = append(v.found.Problems, Problem{session, position, fmt.Sprintf(format, args...), remedy})
}

func (v *verifier) history(session string) *history {
	if v.histories[session] == nil {
		v.histories[strings.Clone(session)] = &history{}
	}
	return v.histories[session]
}

func (v *verifier) readLog(ctx context.Context) error {
	for commit, err := range v.reader.Commits(ctx, v.position) {
		if damage, ok := errors.AsType[*eventlog.CorruptError](err); ok {
			v.unreadable(damage.Session, damage.Position, fmt.Sprint(damage.Cause))
		} else if err != nil {
			return err
		} else {
			v.checkCommit(ctx, commit)
			v.tally.Commit(len(commit.Records), pass.Sessions(v.histories))
		}
		v.position = max(v.position, commit.Position)
	}
	return nil
}

func (v *verifier) unreadable(session string, position eventlog.Position, cause string) {
	remedy := remedyLog
	v.damaged = true
	if session != "" {
		past := v.history(session)
		past.holed, past.excused = true, true
		remedy = remedyHistory
	}
	v.problem(session, position, remedy, "a commit cannot be read: %s", cause)
}

func (v *verifier) checkCommit(ctx context.Context, commit eventlog.Commit) {
	if commit.MinWriter > eventlog.Format {
		v.problem(commit.Session, commit.Position, remedyUpgrade, "the commit needs format %d, and this release knows %d", commit.MinWriter, eventlog.Format)
	}
	for i := range commit.Records {
		event, err := codec.Event(commit.Event(i))
		if err != nil {
			v.unreadable(commit.Session, commit.Position, corruption.Cause(err))
			return
		}
		for _, fault := range v.history(event.Session).follow(event) {
			v.damaged = true
			v.problem(event.Session, commit.Position, remedyHistory, "%s", fault)
		}
		if _, erased := event.Data.(fsm.SessionErased); erased {
			// What is wrong below a tombstone goes with its purge, and may be that purge.
			v.found.Problems = slices.DeleteFunc(v.found.Problems, func(p Problem) bool {
				return p.Session == event.Session && p.Remedy == remedyHistory
			})
		}
		for _, model := range v.models {
			model.apply(ctx, event, commit.Position)
		}
	}
}

// checkErasures looks again, since an erasure may have been under way.
func (v *verifier) checkErasures(ctx context.Context) error {
	for session, past := range v.histories {
		if !past.unpurged || past.holed {
			continue
		}
		for commit, err := range v.log.Read(ctx, session, 0) {
			if err != nil && !errors.Is(err, eventlog.ErrCorrupt) {
				return err
			}
			past.unpurged = err != nil || !states.IsTombstone(commit)
			if past.unpurged {
				v.problem(session, commit.Position, remedyErase, "its erasure was interrupted, and its events are still stored")
			}
			break
		}
	}
	return nil
}
