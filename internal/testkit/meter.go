package testkit

import (
	"context"
	"iter"
	"sync/atomic"

	"github.com/turnstile/turnstile/eventlog"
)

// Meter is a way to a log that counts what passes.
type Meter struct {
	eventlog.Log

	// Followed counts the commits that followers were given, and Listed the keys of buckets.
	Followed, Listed atomic.Int64
	// Got and Put count the bytes of buckets' values.
	Got, Put atomic.Int64
}

// Follow counts the commits that it yields.
func (m *Meter) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		for commit, err := range m.Log.Follow(ctx, after, want) {
			if err == nil {
				m.Followed.Add(1)
			}
			if !yield(commit, err) {
				return
			}
		}
	}
}

// Bucket returns a bucket that counts with the log.
func (m *Meter) Bucket(name eventlog.BucketName) eventlog.Bucket {
	return meteredBucket{m.Log.Bucket(name), m}
}

type meteredBucket struct {
	eventlog.Bucket
	meter *Meter
}

func (b meteredBucket) Get(ctx context.Context, key string) ([]byte, uint64, error) {
	value, revision, err := b.Bucket.Get(ctx, key)
	b.meter.Got.Add(int64(len(value)))
	return value, revision, err
}

func (b meteredBucket) Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	b.meter.Put.Add(int64(len(value)))
	return b.Bucket.Put(ctx, key, value, revision)
}

// Keys counts all of the bucket's, as a NATS server has to send them for any prefix.
func (b meteredBucket) Keys(ctx context.Context, prefix string) ([]string, error) {
	all, _ := b.Bucket.Keys(ctx, "") // The next call meets the same failure.
	b.meter.Listed.Add(int64(len(all)))
	return b.Bucket.Keys(ctx, prefix)
}
