package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// batchesInFlight lets the baseline send one batch while the server writes another.
const batchesInFlight = 2

// batchedRow sets commands beside the most that group commit could reach: batches that
// are always full and never wait, of bytes that are ready-made.
func batchedRow(sessions int) measure {
	return func(ctx context.Context, t *trial) (samples, error) {
		baseline, s, err := t.startBare(ctx)
		if err != nil {
			return samples{}, err
		}
		if err := t.allowBatches(ctx, baseline, s.StoreDir()); err != nil {
			return samples{}, err
		}
		log, err := t.newStore(ctx)
		if err != nil {
			return samples{}, err
		}
		commands, err := t.commands(ctx, log, sessions, false)
		if err != nil {
			return samples{}, err
		}
		return t.compare(ctx, t.rounds, commands, t.batches(baseline, sessions))
	}
}

// allowBatches has a baseline's server stage batches in memory where the embedded log's does.
func (t *trial) allowBatches(ctx context.Context, b *bare, storeDir string) error {
	config := b.stream.CachedInfo().Config
	config.AllowAtomicPublish = true
	if _, err := b.js.UpdateStream(ctx, config); err != nil {
		return err
	}
	const memory = "/dev/shm"
	folder, err := os.MkdirTemp(memory, "turnstile-bench-")
	if err != nil {
		fmt.Fprintln(t.progress, "the baseline stages its batches on disk:", err)
		return nil
	}
	t.onClose(func() error { return os.RemoveAll(folder) })
	return os.Symlink(folder, filepath.Join(storeDir, "$G", "streams", bareStream, "batches"))
}

func (t *trial) batches(b *bare, sessions int) side {
	subjects, size := bareSessions(sessions), sessions/batchesInFlight
	return func(ctx context.Context) (float64, error) {
		batches, err := t.rate(batchesInFlight, func(i int) error { return b.publishBatch(ctx, subjects[i*size:][:size]) })
		return batches * float64(size), err
	}
}

// publishBatch publishes to each of some sessions in one atomic batch.
func (b *bare) publishBatch(ctx context.Context, sessions []bareSession) error {
	msg := &nats.Msg{Header: nats.Header{"Nats-Batch-Id": {rand.Text()}}}
	for i, s := range sessions {
		msg.Subject, msg.Data = s.subject, b.payloads[s.done%cycle]
		msg.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(s.at, 10))
		if i == len(sessions)-1 {
			break
		}
		if err := b.js.Conn().PublishMsg(msg); err != nil {
			return err
		}
	}
	msg.Header.Set("Nats-Batch-Commit", "1")
	reply, err := b.js.Conn().RequestMsgWithContext(ctx, msg)
	if err != nil {
		return err
	}
	var ack struct{ Seq, Count uint64 }
	if json.Unmarshal(reply.Data, &ack) != nil || ack.Count != uint64(len(sessions)) {
		return fmt.Errorf("a batch of %d was answered with %s", len(sessions), reply.Data)
	}
	for i := range sessions {
		sessions[i].at = ack.Seq - ack.Count + uint64(i+1)
		sessions[i].done++
	}
	return nil
}
