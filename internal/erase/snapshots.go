package erase

import (
	"context"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/states"
)

// A state is measured each time that its session has had measureEvery bytes of events.
// One that is then under largeState cannot outgrow a bucket's value before the next time.
const (
	measureEvery = eventlog.MaxValueBytes / 16
	largeState   = eventlog.MaxValueBytes / 2
)

// mayHaveSnapshot takes the version of a session's tombstone. No release writes a
// snapshot of a shorter session, so there is no text to replace and no slow host to stop.
func mayHaveSnapshot(tombstone uint64) bool { return tombstone > states.SnapshotEvery }

// mayHaveParts reports whether a snapshot of a session can ever have been written in
// parts. Those that an unfinished write has left are found only by listing every
// session's snapshot, and reading one session's history does not grow with the store.
func (e Eraser) mayHaveParts(ctx context.Context, tombstone *states.Folded) bool {
	if !mayHaveSnapshot(tombstone.State.Version) {
		return false
	}
	at, unmeasured := &states.Folded{}, 0
	for commit, err := range e.Reader.Log.Read(ctx, tombstone.State.ID, 0) {
		if err != nil {
			return true
		}
		if commit.Position >= tombstone.Position {
			// What an earlier erasure has purged can have been anything.
			return commit.Version != at.State.Version+1
		}
		at, _, err = at.Follow(commit)
		if err != nil {
			return true
		}
		unmeasured += len(commit.Meta)
		for _, record := range commit.Records {
			unmeasured += len(record.Data)
		}
		if unmeasured < measureEvery {
			continue
		}
		unmeasured = 0
		if snapshot, err := at.State.Snapshot(); err != nil || len(snapshot) > largeState {
			return true
		}
	}
	return true
}
