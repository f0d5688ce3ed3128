package turnstile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/states"
)

// Verification is what [Host.Verify] read, and what it found.
type Verification struct {
	Progress
	// Snapshots and Checkpoints count those that were compared with the log.
	Snapshots   int       `json:"snapshots"`
	Checkpoints int       `json:"checkpoints"`
	Problems    []Problem `json:"problems"`
}

// Problem is one thing that is wrong with a store.
type Problem struct {
	// Session is empty if the problem is not of one session, or its id is unreadable.
	Session string `json:"session,omitempty"`
	// Position is that of the commit at fault, if there is one.
	Position eventlog.Position `json:"position,omitempty"`
	Cause    string            `json:"cause"`
	Remedy   string            `json:"remedy"`
}

const (
	remedyHistory = "erase the session, or restore an export into an empty namespace"
	remedyLog     = "restore an export into an empty namespace"
	remedyLoss    = "restore an export into an empty namespace, or accept the loss with a rebuild"
	remedyRebuild = "rebuild, and restart the hosts that are running"
	remedyErase   = "erase the session again, or prune"
	remedyParts   = "rebuild"
	remedyUpgrade = "verify with a later release"
)

// Verify checks a store, and changes nothing. Other hosts may go on writing.
//
// It checks that every commit can be read, that versions have no gaps and time
// never decreases, that each request is settled at most once, that snapshots and
// the host's checkpoints say what the log says, that erasures were finished, and that
// no write of a snapshot or checkpoint has left parts behind.
// It goes on past damage: the error is only for a check that could not be made.
// Snapshots and checkpoints that hosts would ignore are no problem.
func (h *Host) Verify(ctx context.Context, options ...ScanOption) (Verification, error) {
	ctx, cancel := h.bind(ctx)
	defer cancel()
	v := verifier{host: h, tally: newScan(options), histories: map[string]*history{}}
	v.found.Problems = []Problem{}
	err := v.run(ctx)
	if v.found.Progress = v.tally.Progress; err != nil {
		return v.found, fmt.Errorf("verify: %w", err)
	}
	return v.found, nil
}

// verifier is one call of Verify.
type verifier struct {
	host      *Host
	tally     *scan
	found     Verification
	histories map[string]*history
	views     []*viewCheck
	position  eventlog.Position
	// damaged says that the log is no longer a yardstick for the projections.
	damaged bool
}

// history is what the checks remember of a session.
type history struct {
	version uint64
	time    time.Time
	pending map[string]bool
	erased  bool
	// unpurged says that there were commits before the tombstone.
	unpurged bool
	// holed says that events are lost, and excused that the next gap is that loss.
	holed, excused bool
}

func (v *verifier) run(ctx context.Context) (err error) {
	if v.views, err = v.host.loadViewChecks(ctx); err != nil {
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
	return v.checkViews()
}

func (v *verifier) checkParts(ctx context.Context) error {
	for _, store := range []checkpoint.Store{v.host.states.Snapshots(), v.host.checkpoints()} {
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
	v.found.Problems = append(v.found.Problems, Problem{session, position, fmt.Sprintf(format, args...), remedy})
}

func (v *verifier) history(session string) *history {
	if v.histories[session] == nil {
		v.histories[strings.Clone(session)] = &history{}
	}
	return v.histories[session]
}

func (v *verifier) readLog(ctx context.Context) error {
	for commit, err := range v.host.commits(ctx, v.position) {
		if damage, ok := errors.AsType[*eventlog.CorruptError](err); ok {
			v.unreadable(damage.Session, damage.Position, fmt.Sprint(damage.Cause))
		} else if err != nil {
			return err
		} else {
			v.checkCommit(ctx, commit)
			v.tally.commit(len(commit.Records), len(v.histories))
		}
		v.position = max(v.position, commit.Position)
	}
	return nil
}

func (v *verifier) unreadable(session string, position eventlog.Position, cause string) {
	remedy := remedyLog
	if v.damaged = true; session != "" {
		past := v.history(session)
		remedy, past.holed, past.excused = remedyHistory, true, true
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
		for _, view := range v.views {
			view.apply(ctx, event, commit.Position)
		}
	}
}

// follow takes the session's next event, and returns what is wrong with it.
func (p *history) follow(event fsm.Event) (faults []string) {
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	if codec.CheckOrder(event, p.version) != nil && !p.excused {
		p.holed = true
		fault("version %d follows version %d", event.Version, p.version)
	}
	if event.Time.Before(p.time) {
		fault("version %d is dated before version %d", event.Version, p.version)
	}
	if p.erased {
		fault("version %d follows the session's erasure", event.Version)
	}
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		if p.pending[data.ID] {
			fault("version %d raises request %q, which is already pending", event.Version, data.ID)
		} else if p.pending == nil {
			p.pending = map[string]bool{}
		}
		p.pending[strings.Clone(data.ID)] = true
	case fsm.PermissionResolved:
		if !p.pending[data.Permission] && !p.holed {
			fault("version %d settles request %q, which was settled before or never raised", event.Version, data.Permission)
		}
		if delete(p.pending, data.Permission); len(p.pending) == 0 {
			p.pending = nil
		}
	case fsm.SessionErased:
		p.unpurged = p.version > 0 || p.holed
		p.erased, p.holed, p.pending = true, false, nil
	}
	p.version, p.time, p.excused = event.Version, event.Time, false
	return faults
}

// checkErasures looks again, since an erasure may have been under way.
func (v *verifier) checkErasures(ctx context.Context) error {
	for session, past := range v.histories {
		if !past.unpurged || past.holed {
			continue
		}
		for commit, err := range v.host.log.Read(ctx, session, 0) {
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

func (v *verifier) checkSnapshots(ctx context.Context) error {
	sessions, err := v.host.states.Snapshots().Names(ctx)
	for _, session := range sessions {
		if past := v.histories[session]; err == nil && (past == nil || !past.holed && !past.unpurged) {
			err = v.checkSnapshot(ctx, session)
		}
	}
	return err
}

// checkSnapshot compares a snapshot with a replay up to its own position. If they
// agree there, the snapshot with any tail agrees with the full replay.
func (v *verifier) checkSnapshot(ctx context.Context, session string) error {
	snapshot, replay := v.host.states.Snapshot(ctx, session), &states.Folded{}
	if snapshot.Position == 0 {
		return nil
	}
	v.found.Snapshots++
	for commit, err := range v.host.log.Read(ctx, session, 0) {
		if err == nil && commit.Position > snapshot.Position {
			if replay.Position == 0 && states.IsTombstone(commit) {
				v.problem(session, 0, remedyErase, "its erasure was interrupted, and its snapshot is still stored")
				return nil
			}
			break
		}
		if err == nil {
			replay, _, err = replay.Follow(commit)
		}
		if errors.Is(err, eventlog.ErrCorrupt) {
			v.problem(session, 0, remedyHistory, "%v", err)
			return nil
		} else if err != nil {
			return err
		}
	}
	stored, err := snapshot.State.Snapshot()
	replayed, failure := replay.State.Snapshot()
	switch {
	case err != nil || failure != nil:
		return errors.Join(err, failure)
	case replay.Position != snapshot.Position:
		v.problem(session, snapshot.Position, remedyLoss, "its snapshot has seen version %d, which the log has lost", snapshot.State.Version)
	case !bytes.Equal(stored, replayed) && !sameJSON(stored, replayed):
		v.problem(session, 0, remedyRebuild, "its snapshot differs from a replay of its first %d events", replay.State.Version)
	}
	return nil
}
