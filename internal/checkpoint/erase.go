package checkpoint

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/pause"
)

// maxConflicts bounds how often an erasure loses a key to another writer.
const maxConflicts = 100

// Tombstones holds the position of each of some erased sessions' tombstone.
type Tombstones map[string]eventlog.Position

func (t Tombstones) newest() (newest eventlog.Position) {
	for _, position := range t {
		newest = max(newest, position)
	}
	return newest
}

// Erase leaves nothing of some sessions in any checkpoint, whatever its version, or in
// the parts that no checkpoint uses. It also fences the expected names, which may have
// no checkpoint yet.
func (s Store) Erase(ctx context.Context, erased Tombstones, expected []string) error {
	keys, err := s.Log.Bucket(s.Bucket).Keys(ctx, "")
	if err != nil {
		return err
	}
	names := slices.Clone(expected)
	for _, key := range keys {
		if name, ok := strings.CutPrefix(key, headerPrefix); ok && !slices.Contains(expected, name) {
			names = append(names, name)
		}
	}
	used := map[group]bool{}
	for _, name := range names {
		var left header
		if retired.MatchString(name) {
			err = s.Delete(ctx, name)
		} else {
			left, err = s.forget(ctx, name, erased)
		}
		if err != nil {
			return err
		}
		used[left.Group] = left.Parts > 0
	}
	now, newest := time.Now(), erased.newest()
	return s.deleteKeys(ctx, slices.DeleteFunc(keys, func(key string) bool {
		// A write from past the tombstones goes on, or it would leave a checkpoint that reads as missing.
		g := groupOf(key)
		return !strings.HasPrefix(key, partPrefix) || used[g] || g.position() >= newest && !g.overdue(now)
	}))
}

// Forget leaves nothing of some sessions in one checkpoint, and reports whether there
// is still one to resume from.
func (s Store) Forget(ctx context.Context, name string, erased Tombstones) (bool, error) {
	left, err := s.forget(ctx, name, erased)
	return left.Cursor != eventlog.Cursor{}, err
}

// forget returns the header that it leaves. That is fenced first, so that the shards
// which are changed next can give way only to a checkpoint from past the tombstones.
func (s Store) forget(ctx context.Context, name string, erased Tombstones) (h header, err error) {
	err = untilWon(ctx, func() (err error) {
		h, err = s.fence(ctx, name, erased)
		return err
	})
	if err != nil || !h.Rows || h.Parts == 0 {
		return h, err
	}
	shards := map[int]bool{}
	for session, position := range erased {
		if h.Cursor.Position() < position {
			shards[shardOf(session, h.Parts)] = true
		}
	}
	for i := range shards {
		if err := untilWon(ctx, func() error { return s.forgetInPart(ctx, h.Group.part(i), erased) }); err != nil {
			return h, err
		}
	}
	return h, nil
}

// fence puts a fence in a checkpoint's header, and takes the sessions out of the data
// that is stored with that. It returns the header that it leaves.
func (s Store) fence(ctx context.Context, name string, erased Tombstones) (header, error) {
	c, err := s.get(ctx, name)
	if err != nil {
		return header{}, err
	}
	fence := eventlog.CursorAt(s.Log, erased.newest())
	fenced := s.fences(c, fence) || c.Fence == fence
	// One that holds only a cursor, as a relay's does, must go on moving.
	onlyCursor := c.Size == 0 && !c.Rows && c.Fence == eventlog.Cursor{}
	if c.Version != "" && (onlyCursor || c.Cursor.Check(s.Log) == nil && !c.Cursor.Before(fence)) {
		return c.header, nil
	}
	h, first, changed := c.header, c.first, false
	if c.valid && c.Rows && c.sum(name, first) == c.Sum {
		first, changed = forgetRows(first, erased)
	} else {
		first, changed = nil, c.Size > 0
	}
	if fenced && !changed {
		return h, nil
	}
	if first == nil {
		h, first = header{Version: s.Version}, s2.Encode(nil, nil)
	}
	h.Sum, h.Fence = h.sum(name, first), fence
	if fenced {
		h.Fence = c.Fence
	}
	if err := s.put(ctx, name, h, first, c.revision); err != nil || h.Group == c.Group {
		return h, err
	}
	return h, s.deleteParts(ctx, c.header)
}

// fences reports whether a checkpoint from a place would bring back what was erased.
func (s Store) fences(c stored, cursor eventlog.Cursor) bool {
	return c.Fence.Check(s.Log) == nil && cursor.Before(c.Fence)
}

func (s Store) forgetInPart(ctx context.Context, key string, erased Tombstones) error {
	bucket := s.Log.Bucket(s.Bucket)
	part, revision, err := bucket.Get(ctx, key)
	if err != nil || revision == 0 {
		return err
	}
	packed, changed := forgetRows(unseal(part), erased)
	switch {
	case packed == nil:
		return bucket.Delete(ctx, key)
	case changed:
		_, err = bucket.Put(ctx, key, seal(packed), revision)
	}
	return err
}

// forgetRows returns a compressed shard without the rows of some sessions. It returns
// nil if the shard is damaged, or would no longer fit in a value.
func forgetRows(packed []byte, erased Tombstones) (left []byte, changed bool) {
	shard, err := s2.Decode(nil, packed)
	if err != nil {
		return nil, true
	}
	left = make([]byte, 0, len(shard))
	err = eachRow(shard, func(session, row []byte) error {
		if erased[string(session)] > 0 && string(row) != Forgotten {
			row, changed = []byte(Forgotten), true
		}
		left = appendRow(left, session, row)
		return nil
	})
	if err == nil && !changed {
		return packed, false
	}
	packed = s2.Encode(nil, left)
	if err != nil || len(packed) > partBytes {
		return nil, true
	}
	return packed, true
}

// untilWon repeats a read and its conditional write while another writer comes between them.
func untilWon(ctx context.Context, change func() error) error {
	for attempt := 0; ; attempt++ {
		err := change()
		if !errors.Is(err, eventlog.ErrConflict) || attempt == maxConflicts {
			return err
		}
		if !pause.Backoff(ctx, attempt, 200*time.Microsecond, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
}
