package testkit

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// mendedPoll is how often a follower looks whether its cable is whole again.
const mendedPoll = 10 * time.Millisecond

// Cable is one host's way to a log, which a test can cut and listen in on.
type Cable struct {
	eventlog.Log

	// Cut fails appends, reads, and a bucket's gets and puts, and holds up followers.
	Cut atomic.Bool
	// Frayed cuts the cable after the next append, before the host learns the outcome.
	Frayed atomic.Bool
	// Mute stores every commit and loses its acknowledgement, and MuteOnce only the next.
	Mute, MuteOnce atomic.Bool

	// Reads counts the reads of sessions, and Commits what they yielded. NamespaceReads
	// counts those of the policy.
	Reads, Commits, NamespaceReads atomic.Int64
}

// Append stores a commit unless the cable is cut.
func (c *Cable) Append(ctx context.Context, commit eventlog.Commit, after eventlog.Position) (eventlog.Position, error) {
	if c.Cut.Load() {
		return 0, eventlog.ErrUnavailable
	}
	position, err := c.Log.Append(ctx, commit, after)
	snapped := c.Frayed.Swap(false)
	if snapped {
		c.Cut.Store(true)
		return 0, eventlog.ErrUnknownOutcome
	}
	if err != nil {
		return position, err
	}
	muted := c.MuteOnce.Swap(false)
	if muted || c.Mute.Load() {
		return 0, eventlog.ErrUnknownOutcome
	}
	return position, nil
}

// Read yields a session's commits unless the cable is cut.
func (c *Cable) Read(ctx context.Context, session string, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		if session == fsm.NamespaceID {
			c.NamespaceReads.Add(1)
		} else {
			c.Reads.Add(1)
		}
		if c.Cut.Load() {
			yield(eventlog.Commit{}, eventlog.ErrUnavailable)
			return
		}
		for commit, err := range c.Log.Read(ctx, session, after) {
			c.Commits.Add(1)
			if !yield(commit, err) {
				return
			}
		}
	}
}

// Follow waits out a cut, as a real log waits out an outage.
func (c *Cable) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		for commit, err := range c.Log.Follow(ctx, after, want) {
			for c.Cut.Load() && ctx.Err() == nil {
				pause.For(ctx, mendedPoll)
			}
			if !yield(commit, err) {
				return
			}
		}
	}
}

// Bucket returns a bucket that is cut off with the log.
func (c *Cable) Bucket(name eventlog.BucketName) eventlog.Bucket {
	return cabledBucket{c.Log.Bucket(name), &c.Cut}
}

type cabledBucket struct {
	eventlog.Bucket
	cut *atomic.Bool
}

func (b cabledBucket) Get(ctx context.Context, key string) ([]byte, uint64, error) {
	if b.cut.Load() {
		return nil, 0, eventlog.ErrUnavailable
	}
	return b.Bucket.Get(ctx, key)
}

func (b cabledBucket) Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	if b.cut.Load() {
		return 0, eventlog.ErrUnavailable
	}
	return b.Bucket.Put(ctx, key, value, revision)
}
