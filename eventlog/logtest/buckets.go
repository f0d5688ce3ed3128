package logtest

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/turnstile/turnstile/eventlog"
)

var bucketCases = []testCase{
	{"a put needs the newest revision", func(s *suite) {
		bucket := s.log.Bucket(eventlog.Snapshots)
		s.holds(bucket, "k", nil, 0)
		s.fails(errorOf(bucket.Put(s.ctx, "k", []byte("v"), 7)), eventlog.ErrConflict)
		first := s.put(bucket, "k", []byte("one"), 0)
		second := s.put(bucket, "k", []byte("two"), first)
		for _, stale := range []uint64{0, first} {
			s.fails(errorOf(bucket.Put(s.ctx, "k", []byte("two"), stale)), eventlog.ErrConflict)
		}
		s.holds(bucket, "k", []byte("two"), second)
		s.holds(bucket, "k", nil, s.put(bucket, "k", nil, second))
		s.holds(s.log.Bucket(eventlog.Leases), "k", nil, 0)
		s.headIs(0)
	}},
	{"one of many racing puts wins", func(s *suite) {
		var racing sync.WaitGroup
		var winners atomic.Int32
		for range 16 {
			racing.Go(func() {
				if _, err := s.log.Bucket(eventlog.Leases).Put(s.ctx, "k", []byte("same"), 0); err == nil {
					winners.Add(1)
				} else if !errors.Is(err, eventlog.ErrConflict) {
					s.Error(err)
				}
			})
		}
		racing.Wait()
		if winners.Load() != 1 {
			s.Fatalf("%d puts won", winners.Load())
		}
	}},
	{"a get sees the put before it", func(s *suite) {
		bucket := s.log.Bucket(eventlog.Leases)
		var revision uint64
		for i := range byte(50) {
			revision = s.put(bucket, "k", []byte{i}, revision)
			s.holds(bucket, "k", []byte{i}, revision)
		}
	}},
	{"a deleted key is missing", func(s *suite) {
		bucket := s.log.Bucket(eventlog.Leases)
		s.ok(bucket.Delete(s.ctx, "k"))
		old := s.put(bucket, "k", []byte("v"), 0)
		s.ok(bucket.Delete(s.ctx, "k"))
		s.holds(bucket, "k", nil, 0)
		s.lists(bucket, "")
		s.fails(errorOf(bucket.Put(s.ctx, "k", nil, old)), eventlog.ErrConflict)
		if revision := s.put(bucket, "k", nil, 0); revision == old {
			s.Fatalf("revision %d was used again", old)
		}
	}},
	{"any text is a key of its own", func(s *suite) {
		bucket := s.log.Bucket(eventlog.Checkpoints)
		s.put(s.log.Bucket(eventlog.Leases), "a.lease", nil, 0)
		for _, key := range awkwardNames {
			s.holds(bucket, key, []byte(key), s.put(bucket, key, []byte(key), 0))
		}
		s.lists(bucket, "", slices.Sorted(slices.Values(awkwardNames))...)
		s.lists(bucket, "a.", "a.", "a.*", "a.b")
		s.ok(bucket.Delete(s.ctx, "a.*"))
		s.lists(bucket, "a.", "a.", "a.b")
	}},
	{"keys and values have limits", func(s *suite) {
		bucket := s.log.Bucket(eventlog.Snapshots)
		key, value := strings.Repeat(".", eventlog.MaxKeyBytes), bytes.Repeat([]byte{0xff}, eventlog.MaxValueBytes)
		s.holds(bucket, key, value, s.put(bucket, key, value, 0))
		s.fails(errorOf(bucket.Put(s.ctx, key+".", nil, 0)), eventlog.ErrTooLarge)
		s.fails(errorOf(bucket.Put(s.ctx, "k", append(value, 0), 0)), eventlog.ErrTooLarge)
		s.fails(errorOf(bucket.Put(s.ctx, "", nil, 0)), eventlog.ErrInvalid)
	}},
}

func (s *suite) put(bucket eventlog.Bucket, key string, value []byte, revision uint64) uint64 {
	s.Helper()
	next, err := bucket.Put(s.ctx, key, value, revision)
	s.ok(err)
	if next <= revision {
		s.Fatalf("the revision went from %d to %d", revision, next)
	}
	return next
}

func (s *suite) holds(bucket eventlog.Bucket, key string, want []byte, wantRevision uint64) {
	s.Helper()
	value, revision, err := bucket.Get(s.ctx, key)
	s.ok(err)
	if !bytes.Equal(value, want) || revision != wantRevision {
		s.Fatalf("%q holds %.40q at revision %d, want %.40q at %d", key, value, revision, want, wantRevision)
	}
}

func (s *suite) lists(bucket eventlog.Bucket, prefix string, want ...string) {
	s.Helper()
	keys, err := bucket.Keys(s.ctx, prefix)
	s.ok(err)
	if !slices.Equal(keys, want) {
		s.Fatalf("the keys with prefix %q are %q, want %q", prefix, keys, want)
	}
}
