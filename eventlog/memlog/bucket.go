package memlog

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
)

type bucketKey struct {
	bucket eventlog.BucketName
	key    string
}

type value struct {
	data     []byte
	revision uint64
}

type bucket struct {
	log  *Log
	name eventlog.BucketName
}

// Bucket implements [eventlog.Log].
func (l *Log) Bucket(name eventlog.BucketName) eventlog.Bucket { return bucket{l, name} }

func (b bucket) Get(ctx context.Context, key string) ([]byte, uint64, error) {
	if err := b.lock(ctx, key, nil); err != nil {
		return nil, 0, err
	}
	defer b.log.mu.Unlock()
	stored := b.log.values[bucketKey{b.name, key}]
	return bytes.Clone(stored.data), stored.revision, nil
}

func (b bucket) Put(ctx context.Context, key string, data []byte, revision uint64) (uint64, error) {
	if err := b.lock(ctx, key, data); err != nil {
		return 0, err
	}
	defer b.log.mu.Unlock()
	if b.log.values[bucketKey{b.name, key}].revision != revision {
		return 0, fmt.Errorf("put %q in %s at revision %d: %w", key, b.name, revision, eventlog.ErrConflict)
	}
	b.log.revision++
	b.log.values[bucketKey{b.name, key}] = value{bytes.Clone(data), b.log.revision}
	return b.log.revision, nil
}

func (b bucket) Delete(ctx context.Context, key string) error {
	if err := b.lock(ctx, key, nil); err != nil {
		return err
	}
	defer b.log.mu.Unlock()
	delete(b.log.values, bucketKey{b.name, key})
	return nil
}

func (b bucket) Keys(ctx context.Context, prefix string) ([]string, error) {
	if err := b.log.lock(ctx); err != nil {
		return nil, err
	}
	defer b.log.mu.Unlock()
	var keys []string
	for stored := range b.log.values {
		if stored.bucket == b.name && strings.HasPrefix(stored.key, prefix) {
			keys = append(keys, stored.key)
		}
	}
	slices.Sort(keys)
	return keys, nil
}

func (b bucket) lock(ctx context.Context, key string, data []byte) error {
	if err := eventlog.CheckEntry(key, data); err != nil {
		return err
	}
	return b.log.lock(ctx)
}
