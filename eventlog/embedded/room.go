package embedded

import (
	"context"
	"fmt"

	"github.com/turnstile/turnstile/eventlog"
)

// The server purges by appending a marker for each message. If that write fails it
// can deadlock, with some of the messages gone. So no purge starts without room.
const (
	markerBytes = recordPrefix + recordChecksum
	// spareBytes is for what others write in the meantime.
	spareBytes = 128 << 10
)

// Purge implements [eventlog.Log]. On a disk that is too full for it, it changes
// nothing and the error matches [eventlog.ErrUnavailable].
func (l Log) Purge(ctx context.Context, session string, before eventlog.Position) error {
	// No session has more commits than the log has positions, which spares counting.
	err := checkRoom(l.connector.dir, uint64(before))
	if err != nil {
		err = checkRoom(l.connector.dir, l.countBefore(ctx, session, before))
	}
	if err != nil {
		return fmt.Errorf("purge %q: %w", session, err)
	}
	return l.remote.Purge(ctx, session, before)
}

// countBefore returns at least the number of a session's commits before a position.
func (l Log) countBefore(ctx context.Context, session string, before eventlog.Position) (count uint64) {
	var at eventlog.Position
	for commit, err := range l.Read(ctx, session, 0) {
		if err != nil {
			return count + uint64(before-at)
		}
		if commit.Position >= before {
			break
		}
		at = commit.Position
		count++
	}
	return count
}

// Bucket implements [eventlog.Log].
func (l Log) Bucket(name eventlog.BucketName) eventlog.Bucket {
	return bucket{Bucket: l.remote.Bucket(name), dir: l.connector.dir}
}

// bucket guards deletes, which are purges too.
type bucket struct {
	eventlog.Bucket
	dir string
}

func (b bucket) Delete(ctx context.Context, key string) error {
	if err := checkRoom(b.dir, 1); err != nil {
		return fmt.Errorf("delete %q: %w", key, err)
	}
	return b.Bucket.Delete(ctx, key)
}

func checkRoom(dir string, messages uint64) error {
	free, known := room(dir)
	if !known || free >= spareBytes && (free-spareBytes)/markerBytes >= messages {
		return nil
	}
	return fmt.Errorf("%w: the disk is too full: deleting first writes up to %d KiB, and %s has space for %d KiB; make room there",
		eventlog.ErrUnavailable, (spareBytes+messages*markerBytes)>>10+1, dir, free>>10)
}
