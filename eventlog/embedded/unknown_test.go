package embedded_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/internal/natstest"
	"github.com/turnstile/turnstile/internal/pause"
)

// compress changes the settings of a store's log, which apply from its next start.
func compress(t *testing.T, dir string, compression jetstream.StoreCompression) {
	log := open(t, dir)
	var at struct {
		Port   int
		Secret string
	}
	ok(t, json.Unmarshal(read(t, dir, "address.json"), &at))
	nc := natstest.Connect(t, fmt.Sprint("nats://127.0.0.1:", at.Port), nats.Token(at.Secret))
	js, err := jetstream.New(nc)
	ok(t, err)
	stream, err := js.Stream(t.Context(), filepath.Base(logDir))
	ok(t, err)
	config := stream.CachedInfo().Config
	config.Compression = compression
	_, err = js.UpdateStream(t.Context(), config)
	ok(t, err)
	nc.Close()
	ok(t, log.Close())
}

func read(t *testing.T, elements ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elements...))
	ok(t, err)
	return data
}

func TestACompressedStoreIsNeitherRefusedNorSalvaged(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	compress(t, dir, jetstream.S2Compression)
	log := open(t, dir)
	var ids []string
	var after eventlog.Position
	for version := range uint64(20) {
		commit := logtest.Commit("s", version+1, 1)
		commit.Records[0].Data = json.RawMessage(`"` + strings.Repeat("x", 500_000) + `"`)
		position, err := log.Append(t.Context(), commit, after)
		ok(t, err)
		ids, after = append(ids, commit.ID), position
	}
	// The server compresses a block in the background once it is full.
	for !bytes.HasPrefix(read(t, dir, logDir, block), []byte("cmp")) {
		pause.For(t.Context(), 5*time.Millisecond)
	}
	ok(t, log.Close())

	for _, event := range []func(){
		func() {},
		func() { hold(t, dir).kill() },
		func() { ok(t, os.WriteFile(filepath.Join(dir, "salvage"), nil, 0o600)) },
		func() { compress(t, dir, jetstream.NoCompression) },
		func() { ok(t, os.WriteFile(filepath.Join(dir, "salvage"), nil, 0o600)) },
	} {
		event()
		log := open(t, dir)
		if got := history(t, log, "s"); !slices.Equal(got, ids) {
			t.Fatalf("%d of %d commits are left", len(got), len(ids))
		}
		ok(t, log.Close())
	}
}

func TestALogThatIsNotInspectedStillMayNotShrink(t *testing.T) {
	dir, _ := closedStore(t)
	compress(t, dir, jetstream.S2Compression)
	ok(t, os.RemoveAll(filepath.Join(dir, logDir, "msgs")))
	for range 2 {
		_, err := embedded.Open(t.Context(), dir, patient())
		fails(t, err, eventlog.ErrCorrupt)
	}
}

func TestSalvageLeavesABlockThatItDoesNotRecognise(t *testing.T) {
	dir, _ := closedStore(t)
	foreign := bytes.Repeat([]byte("another format "), 100)
	edit(t, dir, logDir+"/"+block, func([]byte) []byte { return foreign })
	ok(t, os.WriteFile(filepath.Join(dir, "salvage"), nil, 0o600))
	_, err := embedded.Open(t.Context(), dir, patient())
	fails(t, err, eventlog.ErrCorrupt)
	if !bytes.Equal(read(t, dir, logDir, block), foreign) || !strings.Contains(err.Error(), "move it") {
		t.Fatalf("the block was changed, or the error names no way out: %v", err)
	}
	ok(t, os.Remove(filepath.Join(dir, logDir, block)))
	fill(t, open(t, dir), "new", 1)
}

func TestSalvageRecognisesABlockWhoseOnlyCommitIsDamaged(t *testing.T) {
	dir := t.TempDir()
	log := open(t, dir)
	fill(t, log, "s", 1)
	ok(t, log.Close())
	damages["a byte in the last record"](t, filepath.Join(dir, logDir))
	ok(t, os.WriteFile(filepath.Join(dir, "salvage"), nil, 0o600))
	if got := history(t, open(t, dir), "s"); len(got) > 0 {
		t.Fatalf("the damaged commit is still there: %v", got)
	}
}
