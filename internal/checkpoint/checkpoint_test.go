package checkpoint_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/internal/checkpoint"
)

type fixture struct {
	*testing.T
	checkpoint.Store
}

func newFixture(t *testing.T) fixture {
	return fixture{t, checkpoint.Store{Log: memlog.New(), Bucket: eventlog.Checkpoints, Version: "1"}}
}

func (f fixture) save(position eventlog.Position, data []byte) {
	f.Helper()
	if err := f.Save(f.Context(), "view", eventlog.CursorAt(f.Log, position), data); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) holds(position eventlog.Position, want []byte, parts int) []string {
	f.Helper()
	cursor, data, err := f.Load(f.Context(), "view")
	keys, _ := f.Log.Bucket(f.Bucket).Keys(f.Context(), "p/")
	if err != nil || cursor.Position() != position || !bytes.Equal(data, want) || len(keys) != parts {
		f.Fatalf("%d bytes at %d with %d parts (%v), want %d at %d with %d", len(data), cursor.Position(), len(keys), err, len(want), position, parts)
	}
	return keys
}

// large needs two parts besides its head, since it cannot be compressed.
func large() []byte {
	data := make([]byte, 2*eventlog.MaxValueBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestOnlyALaterCheckpointReplacesOneAndNoPartIsLeft(t *testing.T) {
	f := newFixture(t)
	f.save(5, large())
	f.save(4, large()[1:])
	f.holds(5, large(), 2)
	f.save(6, []byte("small"))
	f.holds(6, []byte("small"), 0)
}

func TestACheckpointThatLacksAPartIsMissingAndCanBeReplaced(t *testing.T) {
	f := newFixture(t)
	f.save(5, large())
	if err := f.Log.Bucket(f.Bucket).Delete(t.Context(), f.holds(5, large(), 2)[0]); err != nil {
		t.Fatal(err)
	}
	f.holds(0, nil, 1)
	f.save(4, []byte("older"))
	f.holds(4, []byte("older"), 0)
}

// The later one may be the snapshot of a tombstone, which another release has written.
func TestALaterCheckpointOfAnotherVersionStays(t *testing.T) {
	f := newFixture(t)
	other := f
	other.Version = "0"
	other.save(5, []byte("erased"))
	f.save(4, large())
	other.holds(5, []byte("erased"), 0)
	f.save(5, []byte("as late"))
	f.holds(5, []byte("as late"), 0)
}

func TestAnErasureDeletesOnlyDataFromBeforeAPosition(t *testing.T) {
	f := newFixture(t)
	drop := func(before eventlog.Position) {
		if err := f.Erase(t.Context(), checkpoint.Tombstones{"s": before}, nil); err != nil {
			t.Fatal(err)
		}
	}
	f.save(5, large())
	drop(5)
	f.holds(5, large(), 2)
	drop(6)
	f.holds(0, nil, 0)
	f.save(5, large())
	f.holds(0, nil, 0)
	f.save(6, nil)
	drop(7)
	f.holds(6, nil, 0)
}
