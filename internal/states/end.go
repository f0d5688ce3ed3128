package states

import (
	"context"
	"errors"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// End is where the history of a damaged session ends.
type End struct {
	Position eventlog.Position
	// Version is at or past that of every event.
	Version uint64
	// Erased is the session if its newest commit is a tombstone.
	Erased *Folded
}

// FindEnd reads a session to its end, past any damage.
func FindEnd(ctx context.Context, log eventlog.Log, session string) (end End, err error) {
	for done := false; !done; {
		done = true
		for commit, err := range log.Read(ctx, session, end.Position) {
			end.Erased = nil
			if damage, ok := errors.AsType[*eventlog.CorruptError](err); ok && damage.Position > end.Position {
				end.Position, done = damage.Position, false
				end.Version += eventlog.MaxCommitBytes // More than one commit can hold.
				break
			} else if err != nil {
				return end, err
			}
			end.Position = commit.Position
			end.Version = max(end.Version, commit.Version+uint64(len(commit.Records))-1)
			if IsTombstone(commit) {
				end.Erased, _, _ = new(Folded).Follow(commit) // One that cannot be read counts as none.
			}
		}
	}
	return end, nil
}

// foldTombstone returns a session whose damage is only a purge that was cut
// short. For any other it returns the damage.
func foldTombstone(ctx context.Context, log eventlog.Log, session string, damage error) (*Folded, error) {
	end, err := FindEnd(ctx, log, session)
	if err == nil && end.Erased == nil {
		err = damage
	}
	return end.Erased, err
}

// IsTombstone reports whether a commit erases its session.
func IsTombstone(commit eventlog.Commit) bool {
	return commit.Records[len(commit.Records)-1].Type == fsm.SessionErased{}.EventType()
}
