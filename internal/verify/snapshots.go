package verify

import (
	"bytes"
	"context"
	"errors"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/states"
)

func (v *verifier) checkSnapshots(ctx context.Context) error {
	sessions, err := v.states.Snapshots().Names(ctx)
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
	snapshot, replay := v.states.Snapshot(ctx, session), &states.Folded{}
	if snapshot.Position == 0 {
		return nil
	}
	v.found.Snapshots++
	for commit, err := range v.log.Read(ctx, session, 0) {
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
