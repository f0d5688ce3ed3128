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
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/codec"
)

const (
	headPrefix = "h/"
	partPrefix = "p/"
	partBytes  = eventlog.MaxValueBytes - 4<<10
	attempts   = 4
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
	Group   string          `json:"group,omitempty"`
	Parts   int             `json:"parts,omitempty"`
	Sum     uint32          `json:"sum"`
}

// sum covers the name and the cursor too: right data for the wrong place is wrong.
func (h header) sum(name string, packed []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(packed), crc32.IEEETable, []byte(name+h.Cursor.String()))
}

func (h header) part(i int) string { return fmt.Sprintf("%s%s/%d", partPrefix, h.Group, i) }

type stored struct {
	header
	first    []byte
	revision uint64
	valid    bool
}

func (s Store) get(ctx context.Context, name string) (stored, error) {
	value, revision, err := s.Log.Bucket(s.Bucket).Get(ctx, headPrefix+name)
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
		part, _, err := s.Log.Bucket(s.Bucket).Get(ctx, c.part(i))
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

// Save stores a checkpoint, unless a good one from a later place is there.
func (s Store) Save(ctx context.Context, name string, cursor eventlog.Cursor, data []byte) error {
	bucket, packed := s.Log.Bucket(s.Bucket), s2.Encode(nil, data)
	parts := slices.Collect(slices.Chunk(packed, partBytes))
	h := header{Version: s.Version, Cursor: cursor, Size: len(data), Parts: len(parts) - 1}
	if h.Sum = h.sum(name, packed); h.Parts > 0 {
		h.Group = codec.NewID()
	}
	line, err := json.Marshal(h)
	for i := 0; i < h.Parts && err == nil; i++ {
		_, err = bucket.Put(ctx, h.part(i), parts[i+1], 0)
	}
	unused := h
	if err == nil {
		unused, err = s.swap(ctx, name, h, slices.Concat(line, []byte("\n"), parts[0]))
	}
	return errors.Join(err, s.deleteParts(ctx, unused))
}

// swap puts a value in place, and returns whichever header is no longer needed.
func (s Store) swap(ctx context.Context, name string, h header, value []byte) (header, error) {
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
		_, err = s.Log.Bucket(s.Bucket).Put(ctx, headPrefix+name, value, old.revision)
		switch {
		case err == nil:
			return old.header, nil
		case !errors.Is(err, eventlog.ErrConflict):
			return header{}, err // Either may be in place.
		case attempt == attempts:
			return h, err
		}
	}
}

func (s Store) deleteParts(ctx context.Context, h header) error {
	for i := range h.Parts {
		if err := s.Log.Bucket(s.Bucket).Delete(ctx, h.part(i)); err != nil {
			return err
		}
	}
	return nil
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
	return errors.Join(s.Log.Bucket(s.Bucket).Delete(ctx, headPrefix+name), s.deleteParts(ctx, c.header))
}

// Drop deletes the checkpoints that hold data from before a position, whatever
// their version, and the parts that no checkpoint uses. Those that hold only a
// cursor stay.
func (s Store) Drop(ctx context.Context, before eventlog.Position) error {
	bucket := s.Log.Bucket(s.Bucket)
	parts, err := bucket.Keys(ctx, partPrefix)
	if err != nil {
		return err
	}
	heads, err := bucket.Keys(ctx, headPrefix)
	if err != nil {
		return err
	}
	var doomed []string
	for _, key := range heads {
		c, err := s.get(ctx, strings.TrimPrefix(key, headPrefix))
		if err != nil {
			return err
		}
		if c.holdsDataBefore(before) {
			doomed = append(doomed, key)
		} else if c.Parts > 0 {
			parts = slices.DeleteFunc(parts, func(part string) bool { return strings.HasPrefix(part, partPrefix+c.Group+"/") })
		}
	}
	for _, key := range append(doomed, parts...) {
		if err := bucket.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
