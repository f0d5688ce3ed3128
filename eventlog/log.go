// Package eventlog stores each session as an ordered list of commits.
//
// An append names the position of the commit that its caller last read. If the
// session has moved on, nothing is written and the error matches [ErrConflict].
// Commits never change, and all sessions share one order, which [Log.Follow]
// and the Watermill [Subscriber] deliver. Logs are safe for concurrent use.
//
// The package knows nothing of agents. Its back ends are natslog, embedded and
// memlog, and logtest is the suite that every back end passes.
package eventlog

import (
	"context"
	"errors"
	"iter"
)

// Position is a commit's place in the whole log. Positions grow from 1 and may
// have gaps; 0 is before the first commit.
type Position uint64

// Log is a durable, ordered store of commits.
//
// No method is ever added to Log: a new ability comes as a separate interface.
// Every call but Follow has a default deadline when its context has none, and
// rides out a short outage within it.
type Log interface {
	// ID names this log for life. A log that is deleted and made again has
	// another ID, so what was derived from the old one can be told apart.
	ID() string

	// Append stores commit if its session's newest commit is at position after
	// (0 for a new session), and returns once it is durable.
	//
	// The commit is stored at most once. Appending it again, with the same ID
	// and after, returns the position that it already has. An error that
	// matches [ErrUnknownOutcome] means that it may have been stored; any other
	// means that it was not.
	Append(ctx context.Context, commit Commit, after Position) (Position, error)

	// Read yields a session's commits past a position, oldest first, through at
	// least the newest one that was acknowledged when Read began. An error ends
	// the sequence. If after lies beyond the session's newest commit, the log
	// has lost data and the error matches [ErrCorrupt].
	Read(ctx context.Context, session string, after Position) iter.Seq2[Commit, error]

	// Follow yields all sessions' commits past a position, in order, and then
	// waits for more, through any outage. It ends with an error: the context's,
	// [ErrClosed], or a [*CorruptError]. If want is not nil, the commits of
	// sessions that it declines are skipped without being decoded.
	Follow(ctx context.Context, after Position, want func(session string) bool) iter.Seq2[Commit, error]

	// Head returns the position of the newest commit, or 0 in an empty log.
	Head(ctx context.Context) (Position, error)

	// Purge removes a session's commits that lie before a position. The newest
	// commit always stays, so that a stale writer still meets a conflict.
	Purge(ctx context.Context, session string, before Position) error

	// Bucket returns one of the key-value buckets that are kept beside the log.
	Bucket(name BucketName) Bucket

	// Close ends all calls and waits for what the log started.
	Close() error
}

// Listener is a [Log] that can tell of one session's commits at a cost that does not
// grow with other sessions. A host on any other log follows all of it for its watches.
// A log that wraps another should pass calls on with [Listen].
type Listener interface {
	// Listen tells a receiver of the session's later commits, until stop is called.
	// For each, it calls one of the receiver's methods, if not always at once.
	// The error matches [errors.ErrUnsupported] if the log cannot listen after all.
	Listen(ctx context.Context, session string, to Receiver) (stop func(), err error)
}

// Receiver is told what a [Listener] learns. Its methods are called on the log's own
// goroutines, and must neither block nor call the log.
type Receiver interface {
	// Heard gives a durable commit, which is shared and must not be changed. It may be
	// one that the receiver has read already, or lie past one that was missed.
	Heard(*Commit)
	// Missed says that the session may have commits that were not heard. [Log.Read] has them.
	Missed()
	// Dropped says that the log will tell no more. To listen again shows why.
	Dropped()
}

// Listen listens on a log that is a [Listener]. On any other it fails with
// [errors.ErrUnsupported].
func Listen(ctx context.Context, log Log, session string, to Receiver) (stop func(), err error) {
	listener, ok := log.(Listener)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return listener.Listen(ctx, session, to)
}

// BucketName names a [Bucket].
type BucketName string

// The buckets of a log. Their content can be deleted at any time.
const (
	Snapshots   BucketName = "snapshots"
	Checkpoints BucketName = "checkpoints"
	Leases      BucketName = "leases"
)

// Bucket is a small key-value store with compare-and-set writes. Keys are any
// text up to [MaxKeyBytes], and values any bytes up to [MaxValueBytes].
//
// No method is ever added to Bucket.
type Bucket interface {
	// Get returns the newest value and its revision. A missing key has a nil
	// value and revision 0.
	Get(ctx context.Context, key string) (value []byte, revision uint64, err error)

	// Put stores value if the key is still at revision (0 for a missing key),
	// and returns the new revision. Otherwise the error matches [ErrConflict].
	Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error)

	// Delete removes a key. A missing key is no error.
	Delete(ctx context.Context, key string) error

	// Keys lists the keys that start with prefix, sorted.
	Keys(ctx context.Context, prefix string) ([]string, error)
}
