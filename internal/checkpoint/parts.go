package checkpoint

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/codec"
)

// A group is the parts of one write. Its id is DEADLINE.OWNER.RANDOM.POSITION: when the
// writer gives up, a hash of the checkpoint's name, and its place in the log. So whoever
// finds parts that no checkpoint uses can tell whether one still may, and whether they
// may hold what was erased. The first release's ids are only random.
type group string

func newGroup(name string, deadline time.Time, position eventlog.Position) group {
	return group(fmt.Sprintf("%d.%s.%s.%d", deadline.UnixMilli(), ownerHash(name), codec.NewID(), position))
}

func ownerHash(name string) string {
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(name))), 16)
}

func groupOf(key string) group {
	id, _, _ := strings.Cut(strings.TrimPrefix(key, partPrefix), "/")
	return group(id)
}

func (g group) part(i int) string { return fmt.Sprintf("%s%s/%d", partPrefix, g, i) }

// owner is empty if the id names none.
func (g group) owner() string {
	_, rest, _ := strings.Cut(string(g), ".")
	owner, _, _ := strings.Cut(rest, ".")
	return owner
}

// position is 0 if the id names none.
func (g group) position() eventlog.Position {
	fields := strings.Split(string(g), ".")
	if len(fields) < 4 {
		return 0
	}
	position, _ := strconv.ParseUint(fields[3], 10, 64)
	return eventlog.Position(position)
}

func (g group) overdue(now time.Time) bool {
	text, _, _ := strings.Cut(string(g), ".")
	deadline, err := strconv.ParseInt(text, 10, 64)
	return err != nil || now.UnixMilli() > deadline
}

// Abandoned lists the keys of the parts that no checkpoint uses, and whose writers
// have given up.
func (s Store) Abandoned(ctx context.Context) ([]string, error) {
	// Taken first, so that a write that ends during the search counts as under way.
	now := time.Now()
	unused, err := s.unusedParts(ctx)
	return slices.DeleteFunc(unused, func(key string) bool { return !groupOf(key).overdue(now) }), err
}

// DropUnusedParts deletes the parts that no checkpoint uses. A write that is under
// way then leaves a checkpoint that reads as missing.
func (s Store) DropUnusedParts(ctx context.Context) error {
	unused, err := s.unusedParts(ctx)
	if err != nil {
		return err
	}
	return s.deleteKeys(ctx, unused)
}

func (s Store) unusedParts(ctx context.Context) ([]string, error) {
	bucket := s.Log.Bucket(s.Bucket)
	parts, err := bucket.Keys(ctx, partPrefix)
	if err != nil || len(parts) == 0 {
		return nil, err
	}
	names, err := s.Names(ctx)
	if err != nil {
		return nil, err
	}
	owners := map[string]bool{}
	for _, key := range parts {
		owners[groupOf(key).owner()] = true
	}
	for _, name := range names {
		// There is a snapshot for each long session, and few of them have parts.
		if !owners[""] && !owners[ownerHash(name)] {
			continue
		}
		c, err := s.get(ctx, name)
		if err != nil {
			return nil, err
		}
		parts = slices.DeleteFunc(parts, func(key string) bool { return groupOf(key) == c.Group })
	}
	if len(parts) == 0 {
		return nil, nil
	}
	// A checkpoint that was replaced meanwhile has taken its parts with it.
	left, err := bucket.Keys(ctx, partPrefix)
	return slices.DeleteFunc(parts, func(key string) bool { return !slices.Contains(left, key) }), err
}

// deleteParts goes on when ctx has ended, which is the usual reason for calling it.
func (s Store) deleteParts(ctx context.Context, h header) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	for i := range h.Parts {
		if err := s.Log.Bucket(s.Bucket).Delete(ctx, h.Group.part(i)); err != nil {
			return err
		}
	}
	return nil
}

func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

func (s Store) deleteKeys(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if err := s.Log.Bucket(s.Bucket).Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
