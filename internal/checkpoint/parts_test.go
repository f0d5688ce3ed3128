package checkpoint_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
)

// cutLog calls cut after each put that it has stored, and returns that error.
type cutLog struct {
	eventlog.Log
	cut func(key string) error
	// gone fails deletes, as they do for a writer that was killed.
	gone bool
}

func (l cutLog) Bucket(name eventlog.BucketName) eventlog.Bucket {
	return cutBucket{l.Log.Bucket(name), l}
}

type cutBucket struct {
	eventlog.Bucket
	log cutLog
}

func (b cutBucket) Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	revision, err := b.Bucket.Put(ctx, key, value, revision)
	return revision, errors.Join(err, b.log.cut(key))
}

func (b cutBucket) Delete(ctx context.Context, key string) error {
	if b.log.gone {
		return eventlog.ErrUnavailable
	}
	return b.Bucket.Delete(ctx, key)
}

// saveUntil writes a large checkpoint whose time runs out as a key with a suffix is stored.
func (f fixture) saveUntil(suffix string, position eventlog.Position, gone bool) {
	f.Helper()
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	store := f.Store
	store.Log = cutLog{Log: f.Log, gone: gone, cut: func(key string) error {
		if strings.HasSuffix(key, suffix) {
			cancel()
		}
		return ctx.Err()
	}}
	if err := store.Save(ctx, "view", eventlog.CursorAt(f.Log, position), large()); !errors.Is(err, context.Canceled) {
		f.Fatalf("the write ended with %v", err)
	}
}

func TestAWriteThatRunsOutOfTimeLeavesNoPart(t *testing.T) {
	log, err := embedded.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	f := newFixture(t)
	f.Log = log
	f.save(5, large()[1:])
	for _, part := range []string{"/0", "/1"} {
		f.saveUntil(part, 6, false)
		f.holds(5, large()[1:], 2)
	}
	f.saveUntil("view", 6, false)
	f.holds(6, large(), 2)
}

func TestTheNextWriteRemovesThePartsOfADeadWriterOnceItsTimeIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.saveUntil("/0", 4, true)
		f.save(5, large())
		f.holds(5, large(), 3)

		<-time.After(time.Hour)
		if abandoned, err := f.Abandoned(t.Context()); err != nil || len(abandoned) != 1 {
			t.Fatalf("got %v and %v, want one part", abandoned, err)
		}
		f.save(6, large())
		f.holds(6, large(), 2)
	})
}
