// Package checkpoint keeps derived state of any size in a bucket.
//
// A checkpoint names the place in the log that it was derived up to, and the
// version of the code that derived it. One that is damaged, foreign or of
// another version reads as missing, and one never replaces a later one.
package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/turnstile/turnstile/eventlog"
)

const (
	headerPrefix = "h/"
	partPrefix   = "p/"
	partBytes    = eventlog.MaxValueBytes - 4<<10
	attempts     = 4
	// saveTimeout bounds a write in parts, so that others can tell when it is over.
	saveTimeout = 2 * time.Minute
	// cleanupTimeout is how long the parts of a write may take to delete after it.
	cleanupTimeout = 10 * time.Second
)

// Store is the checkpoints of one version in one bucket.
type Store struct {
	Log     eventlog.Log
	Bucket  eventlog.BucketName
	Version string
}

// ForProjections returns the store in which runners keep their projections. A
// projection's own version is part of its name.
func ForProjections(log eventlog.Log) Store {
	return Store{Log: log, Bucket: eventlog.Checkpoints, Version: "1"}
}

// header is the first line of a checkpoint's value. The rest of the value is the
// start of the compressed data, and Parts further keys hold the remainder.
type header struct {
	Version string          `json:"version"`
	Cursor  eventlog.Cursor `json:"cursor"`
	Size    int             `json:"size"`
	Group   group           `json:"group,omitempty"`
	Parts   int             `json:"parts,omitempty"`
	Sum     uint32          `json:"sum"`
}

// sum covers the name and the cursor too: right data for the wrong place is wrong.
func (h header) sum(name string, packed []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(packed), crc32.IEEETable, []byte(name+h.Cursor.String()))
}

type stored struct {
	header
	first    []byte
	revision uint64
	valid    bool
}

func (s Store) get(ctx context.Context, name string) (stored, error) {
	value, revision, err := s.Log.Bucket(s.Bucket).Get(ctx, headerPrefix+name)
	c := stored{revision: revision}
	line, first, _ := bytes.Cut(value, []byte("\n"))
	if json.Unmarshal(line, &c.header) != nil || c.Parts < 0 || c.Parts > 1<<16 {
		return stored{revision: revision}, err
	}
	c.first, c.valid = first, c.Version == s.Version && c.Cursor.Check(s.Log) == nil
	return c, err
}

// Load returns a checkpoint, or the zero cursor if there is no good one.
func (s Store) Load(ctx context.Context, name string) (eventlog.Cursor, []byte, error) {
	c, err := s.get(ctx, name)
	if err != nil {
		return eventlog.Cursor{}, nil, err
	}
	data, ok, err := s.unpack(ctx, name, c)
	if !ok {
		return eventlog.Cursor{}, nil, err
	}
	return c.Cursor, data, nil
}

func (s Store) unpack(ctx context.Context, name string, c stored) (data []byte, ok bool, err error) {
	if !c.valid {
		return nil, false, nil
	}
	packed := slices.Clip(c.first)
	for i := range c.Parts {
		part, _, err := s.Log.Bucket(s.Bucket).Get(ctx, c.Group.part(i))
		if part == nil {
			return nil, false, err
		}
		packed = append(packed, part...)
	}
	if c.sum(name, packed) != c.Sum {
		return nil, false, nil
	}
	data, damage := s2.Decode(nil, packed)
	return data, damage == nil, nil
}

// Save stores a checkpoint, unless a good one from a later place is there. If it
// fails, it may outlast ctx to delete the parts that it has written.
func (s Store) Save(ctx context.Context, name string, cursor eventlog.Cursor, data []byte) error {
	packed := s2.Encode(nil, data)
	parts := slices.Collect(slices.Chunk(packed, partBytes))
	h := header{Version: s.Version, Cursor: cursor, Size: len(data), Parts: len(parts) - 1}
	h.Sum = h.sum(name, packed)
	if h.Parts > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, saveTimeout)
		defer cancel()
		deadline, _ := ctx.Deadline()
		h.Group = newGroup(name, deadline)
		if err := s.putParts(ctx, h.Group, parts[1:]); err != nil {
			return err
		}
	}
	unused, err := s.swap(ctx, name, h, parts[0])
	return errors.Join(err, s.deleteParts(ctx, unused))
}

// putParts stores all of a group, or none.
func (s Store) putParts(ctx context.Context, g group, parts [][]byte) error {
	// A writer that was killed or cut off could not clean up, so the next one does.
	abandoned, err := s.Abandoned(ctx)
	if err == nil {
		err = s.deleteKeys(ctx, abandoned)
	}
	if err != nil {
		return err
	}
	for i, part := range parts {
		if _, err := s.Log.Bucket(s.Bucket).Put(ctx, g.part(i), part, 0); err != nil {
			return errors.Join(err, s.deleteParts(ctx, header{Group: g, Parts: i + 1}))
		}
	}
	return nil
}

// swap puts a header and the start of its data in place, and returns whichever
// header is no longer needed.
func (s Store) swap(ctx context.Context, name string, h header, first []byte) (header, error) {
	line, err := json.Marshal(h)
	if err != nil {
		return h, err
	}
	value := slices.Concat(line, []byte("\n"), first)
	for attempt := 1; ; attempt++ {
		old, err := s.get(ctx, name)
		if err != nil {
			return h, err
		}
		if h.Cursor.Before(old.Cursor) {
			if _, good, err := s.unpack(ctx, name, old); good || err != nil {
				return h, err
			}
		}
		_, err = s.Log.Bucket(s.Bucket).Put(ctx, headerPrefix+name, value, old.revision)
		switch {
		case err == nil:
			return old.header, nil
		case !errors.Is(err, eventlog.ErrConflict):
			return s.loser(ctx, name, h, old.header), err
		case attempt == attempts:
			return h, err
		}
	}
}

// loser returns the header that is not in place after a put with an unknown outcome,
// or the zero header if it cannot tell.
func (s Store) loser(ctx context.Context, name string, h, old header) header {
	if h.Parts == 0 && old.Parts == 0 {
		return header{}
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	switch now, err := s.get(ctx, name); {
	case err != nil:
		return header{}
	case now.header == h:
		return old
	}
	return h
}

// Has reports whether a checkpoint of any version is known to exist.
func (s Store) Has(ctx context.Context, name string) bool {
	c, _ := s.get(ctx, name)
	return c.revision != 0
}

// HoldsDataBefore reports whether a checkpoint of any version may hold data from
// before a position.
func (s Store) HoldsDataBefore(ctx context.Context, name string, position eventlog.Position) (bool, error) {
	c, err := s.get(ctx, name)
	return c.holdsDataBefore(position), err
}

func (c stored) holdsDataBefore(position eventlog.Position) bool {
	return c.revision != 0 && (c.Version == "" || c.Size > 0 && c.Cursor.Position() < position)
}

// Delete removes a checkpoint.
func (s Store) Delete(ctx context.Context, name string) error {
	c, err := s.get(ctx, name)
	if err != nil {
		return err
	}
	return errors.Join(s.Log.Bucket(s.Bucket).Delete(ctx, headerPrefix+name), s.deleteParts(ctx, c.header))
}

// Drop deletes the checkpoints that hold data from before a position, whatever
// their version, and the parts that no checkpoint uses. Those that hold only a
// cursor stay.
func (s Store) Drop(ctx context.Context, before eventlog.Position) error {
	names, err := s.Names(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		stale, err := s.HoldsDataBefore(ctx, name, before)
		if stale && err == nil {
			err = s.Log.Bucket(s.Bucket).Delete(ctx, headerPrefix+name)
		}
		if err != nil {
			return err
		}
	}
	return s.DropUnusedParts(ctx)
}
