package sweep

import (
	"context"
	"iter"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/pause"
)

// Paced returns a log for a follower that can be a sweep behind. Reading what has
// piled up costs the server and the host far less than hearing of each commit.
func Paced(log eventlog.Log) eventlog.Log { return pacedLog{log} }

// pacedLog changes only how its log is followed.
type pacedLog struct{ eventlog.Log }

// Follow rests whenever it has caught up. On an idle log it waits, and does not poll.
func (l pacedLog) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		for at := after; ; pause.For(ctx, interval) {
			head, _ := l.Head(ctx) // Without it, the next rest only comes sooner.
			for commit, err := range l.Log.Follow(ctx, at, want) {
				if !yield(commit, err) || err != nil {
					return
				}
				at = commit.Position
				if at >= head {
					break
				}
			}
		}
	}
}
