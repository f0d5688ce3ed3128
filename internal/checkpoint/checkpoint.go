// Package checkpoint keeps derived state of any size in a bucket.
//
// A checkpoint names the place in the log that it was derived up to, and the
// version of the code that derived it. One that is damaged, foreign or of
// another version reads as missing, and one never replaces a later one.
//
// An erasure takes a session's row out of a checkpoint that has [Rows], and empties
// any other. It leaves a fence, which no checkpoint from before the erasure replaces.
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
// start of the compressed data, and Parts further keys hold the remainder. With Rows,
// it is the only shard, or else each part is one.
//
// The first release erases by Version, Cursor, Size, Group and Parts, so those mean
// the same in either form.
type header struct {
	Version string          `json:"version"`
	Cursor  eventlog.Cursor `json:"cursor"`
	Size    int             `json:"size"`
	Group   group           `json:"group,omitempty"`
	Parts   int             `json:"parts,omitempty"`
	Sum     uint32          `json:"sum"`
	Rows    bool            `json:"rows,omitempty"`
	// Fence is the place after the last tombstone that an erasure has brought here.
	Fence eventlog.Cursor `json:"fence,omitzero"`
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

// put replaces a checkpoint's value, if it is still at a revision.
func (s Store) put(ctx context.Context, name string, h header, first []byte, revision uint64) error {
	line, err := json.Marshal(h)
	if err != nil {
		return err
	}
	_, err = s.Log.Bucket(s.Bucket).Put(ctx, headerPrefix+name, slices.Concat(line, []byte("\n"), first), revision)
	return err
}

// Load returns a checkpoint, or the zero cursor if there is no good one.
func (s Store) Load(ctx context.Context, name string) (eventlog.Cursor, []byte, error) {
	c, err := s.Open(ctx, name)
	if err != nil {
		return eventlog.Cursor{}, nil, err
	}
	data, ok := c.Data()
	if !ok {
		return eventlog.Cursor{}, nil, nil
	}
	return c.Cursor, data, nil
}

// Packed is a checkpoint that has been read, and is still compressed.
type Packed struct {
	// Cursor is zero if there is no good checkpoint.
	Cursor eventlog.Cursor
	// Size is that of the data, in bytes.
	Size int

	rows bool
	// blocks holds the shards, or all the data as one.
	blocks [][]byte
}

// Data returns what was saved, and reports whether it is good.
func (c Packed) Data() ([]byte, bool) {
	switch {
	case c.Cursor == eventlog.Cursor{}:
		return nil, false
	case c.rows:
		data, damage := joinRows(c.EachRow)
		return data, damage == nil
	}
	data, damage := s2.Decode(nil, c.blocks[0])
	return data, damage == nil
}

// Open reads a checkpoint.
func (s Store) Open(ctx context.Context, name string) (Packed, error) {
	var tried uint64
	for range attempts {
		c, err := s.get(ctx, name)
		if err != nil || c.revision == tried {
			return Packed{}, err
		}
		blocks, err := s.fetch(ctx, name, c)
		if err != nil {
			return Packed{}, err
		}
		if blocks != nil {
			return Packed{Cursor: c.Cursor, Size: c.Size, rows: c.Rows, blocks: blocks}, nil
		}
		if c.Parts == 0 {
			break
		}
		// It may have been replaced under this read, and its successor spares a replay.
		tried = c.revision
	}
	return Packed{}, nil
}

// fetch returns a checkpoint's compressed blocks, or nil if it is not good.
func (s Store) fetch(ctx context.Context, name string, c stored) ([][]byte, error) {
	if !c.valid {
		return nil, nil
	}
	blocks := [][]byte{c.first}
	for i := range c.Parts {
		part, _, err := s.Log.Bucket(s.Bucket).Get(ctx, c.Group.part(i))
		if c.Rows {
			part = unseal(part)
		}
		if part == nil {
			return nil, err
		}
		blocks = append(blocks, part)
	}
	if !c.Rows {
		blocks = [][]byte{slices.Concat(blocks...)}
	}
	if c.sum(name, blocks[0]) != c.Sum {
		return nil, nil
	}
	return blocks, nil
}

// Save stores a checkpoint, unless a later fence is there, or a later one that is not bad.
// If it fails, it may outlast ctx to delete the parts that it has written.
func (s Store) Save(ctx context.Context, name string, cursor eventlog.Cursor, data []byte) error {
	if s.HasRows(name) {
		if rows, err := SplitRows(data); err == nil {
			_, err := s.SaveRows(ctx, name, cursor, rows)
			return err
		}
	}
	return s.saveWhole(ctx, name, cursor, data)
}

func (s Store) saveWhole(ctx context.Context, name string, cursor eventlog.Cursor, data []byte) error {
	packed := s2.Encode(nil, data)
	parts := slices.Collect(slices.Chunk(packed, partBytes))
	h := header{Version: s.Version, Cursor: cursor, Size: len(data), Parts: len(parts) - 1}
	h.Sum = h.sum(name, packed)
	return s.write(ctx, name, h, parts[0], parts[1:])
}

func (s Store) write(ctx context.Context, name string, h header, first []byte, parts [][]byte) error {
	if h.Parts > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, saveTimeout)
		defer cancel()
		deadline, _ := ctx.Deadline()
		h.Group = newGroup(name, deadline, h.Cursor.Position())
		if all, err := s.putParts(ctx, name, h, parts); !all {
			return err
		}
	}
	unused, err := s.swap(ctx, name, h, first)
	return errors.Join(err, s.deleteParts(ctx, unused))
}

// putParts stores all of a checkpoint's parts or none, and reports which.
func (s Store) putParts(ctx context.Context, name string, h header, parts [][]byte) (bool, error) {
	// A writer that was killed or cut off could not clean up, so the next one does.
	abandoned, err := s.Abandoned(ctx)
	if err == nil {
		err = s.deleteKeys(ctx, abandoned)
	}
	if err != nil {
		return false, err
	}
	for i, part := range parts {
		// Erased text should not be stored again even until the header is refused.
		old, err := s.get(ctx, name)
		if err != nil || s.fences(old, h.Cursor) {
			return false, errors.Join(err, s.deleteParts(ctx, header{Group: h.Group, Parts: i}))
		}
		if _, err := s.Log.Bucket(s.Bucket).Put(ctx, h.Group.part(i), part, 0); err != nil {
			return false, errors.Join(err, s.deleteParts(ctx, header{Group: h.Group, Parts: i + 1}))
		}
	}
	return true, nil
}

// swap puts a header and the start of its data in place, and returns whichever
// header is no longer needed.
func (s Store) swap(ctx context.Context, name string, h header, first []byte) (header, error) {
	for attempt := 1; ; attempt++ {
		old, err := s.get(ctx, name)
		if err != nil || s.fences(old, h.Cursor) {
			return h, err
		}
		if stays, err := s.outdates(ctx, name, old, h.Cursor); stays || err != nil {
			return h, err
		}
		err = s.put(ctx, name, h, first, old.revision)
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

// outdates reports whether a checkpoint is from a later place than cursor, and not known
// to be bad. One of another version may be what another release's erasure has left.
func (s Store) outdates(ctx context.Context, name string, c stored, cursor eventlog.Cursor) (bool, error) {
	later := c.Cursor.Check(s.Log) == nil && cursor.Before(c.Cursor)
	if !later {
		return false, nil
	}
	if c.Version != s.Version {
		return true, nil
	}
	good, err := s.fetch(ctx, name, c)
	return good != nil, err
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
