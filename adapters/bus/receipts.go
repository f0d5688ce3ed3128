package bus

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/turnstile/turnstile/eventlog"
)

// receiptsPerShard bounds each of the 256 shards, to about 16,000 receipts in all.
const receiptsPerShard = 64

// receipts remembers the commands that recorded nothing, and so left no
// idempotency key in their session. Without it, a set that changed nothing or an
// allow that was refused could take effect when it is delivered again, later.
//
// It holds only digests and statuses, so an erasure has nothing to remove.
type receipts struct {
	bucket eventlog.Bucket
}

type receipt struct {
	Digest string `json:"digest"`
	Status Status `json:"status"`
}

func shardKey(digest string) string { return "bus/receipts/" + digest[:2] }

func (r receipts) shard(ctx context.Context, digest string) ([]receipt, uint64, error) {
	value, revision, err := r.bucket.Get(ctx, shardKey(digest))
	var shard []receipt
	if json.Unmarshal(value, &shard) != nil {
		shard = nil // One that is missing or damaged is empty.
	}
	return shard, revision, err
}

// find returns the status that a command had, or nothing.
func (r receipts) find(ctx context.Context, digest string) (Status, error) {
	shard, _, err := r.shard(ctx, digest)
	if i := slices.IndexFunc(shard, func(kept receipt) bool { return kept.Digest == digest }); i >= 0 {
		return shard[i].Status, err
	}
	return "", err
}

// add fails with [eventlog.ErrConflict] if another handler changes the shard first.
func (r receipts) add(ctx context.Context, digest string, status Status) error {
	shard, revision, err := r.shard(ctx, digest)
	if err != nil {
		return err
	}
	shard = append(shard, receipt{digest, status})
	value, err := json.Marshal(shard[max(0, len(shard)-receiptsPerShard):])
	if err == nil {
		_, err = r.bucket.Put(ctx, shardKey(digest), value, revision)
	}
	return err
}
