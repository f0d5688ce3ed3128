package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/testkit"
)

const list = checkpoint.BuiltIn + "sessions.test"

// table returns rows of some size that cannot be compressed.
func table(sessions, rowBytes int) map[string][]byte {
	random, rows := rand.NewChaCha8([32]byte{}), map[string][]byte{}
	for i := range sessions {
		row := make([]byte, rowBytes)
		_, _ = random.Read(row)
		rows[fmt.Sprint("s\"\n<", i)] = row
	}
	return rows
}

const first, second = "s\"\n<0", "s\"\n<1"

func (f fixture) saveRows(position eventlog.Position, rows map[string][]byte) {
	f.Helper()
	testkit.OK(f, f.Save(f.Context(), list, eventlog.CursorAt(f.Log, position), testkit.Must(json.Marshal(rows))))
}

func (f fixture) holdsRows(position eventlog.Position, want map[string][]byte) {
	f.Helper()
	cursor, data, err := f.Load(f.Context(), list)
	testkit.OK(f, err)
	testkit.Same(f, cursor.Position(), position)
	if data != nil || want != nil {
		var got map[string][]byte
		testkit.OK(f, json.Unmarshal(data, &got))
		testkit.Same(f, bytes.Equal(testkit.Must(json.Marshal(got)), testkit.Must(json.Marshal(want))), true)
	}
}

func (f fixture) erase(session string, tombstone eventlog.Position) {
	f.Helper()
	testkit.OK(f, f.Erase(f.Context(), checkpoint.Tombstones{session: tombstone}, []string{list}))
}

func (f fixture) parts() []string {
	return testkit.Must(f.Log.Bucket(f.Bucket).Keys(f.Context(), "p/"))
}

// onEachSize runs a test on rows that are stored with their header, and on rows in parts.
func onEachSize(t *testing.T, test func(f fixture, rows map[string][]byte)) {
	t.Run("one shard", func(t *testing.T) { test(newFixture(t), table(3, 100)) })
	t.Run("many shards", func(t *testing.T) { test(newFixture(t), table(200, 4<<10)) })
}

func TestAnErasureTakesOutOneRowAndNoSlowWriterPutsItBack(t *testing.T) {
	onEachSize(t, func(f fixture, rows map[string][]byte) {
		f.saveRows(5, rows)
		parts := len(f.parts())
		f.erase(first, 9)
		f.erase(second, 7)
		f.saveRows(8, rows)
		rows[first], rows[second] = nil, nil
		f.holdsRows(5, rows)
		testkit.Same(f, len(f.parts()), parts)

		delete(rows, first)
		f.saveRows(9, rows)
		f.holdsRows(9, rows)
	})
}

func TestAnErasureFencesACheckpointThatIsYetToBeWritten(t *testing.T) {
	onEachSize(t, func(f fixture, rows map[string][]byte) {
		f.erase(first, 9)
		f.saveRows(8, rows)
		f.holdsRows(0, nil)
		testkit.Same(f, len(f.parts()), 0)
	})
}

func TestErasuresAtOnceAllTakeEffect(t *testing.T) {
	onEachSize(t, func(f fixture, rows map[string][]byte) {
		f.saveRows(5, rows)
		var erasing sync.WaitGroup
		for i := range 3 {
			session := fmt.Sprint("s\"\n<", i)
			rows[session] = nil
			erasing.Go(func() {
				if err := f.Erase(f.Context(), checkpoint.Tombstones{session: eventlog.Position(6 + i)}, nil); err != nil {
					f.Error(err)
				}
			})
		}
		erasing.Wait()
		f.holdsRows(5, rows)
	})
}

// during returns a fixture that runs something once, when it has stored its first part.
func (f fixture) during(interlude func()) fixture {
	once := sync.OnceFunc(interlude)
	f.Log = cutLog{Log: f.Log, cut: func(string) error {
		once()
		return nil
	}}
	return f
}

func TestAnErasureEndsAWriteFromBeforeItAndSparesALaterOne(t *testing.T) {
	f, rows := newFixture(t), table(200, 4<<10)
	slow := f.during(func() { f.erase(first, 6) })
	meter := &testkit.Meter{Log: slow.Log}
	slow.Log = meter
	slow.saveRows(5, rows)
	f.holdsRows(0, nil)
	testkit.Same(t, len(f.parts()), 0)
	if put := meter.Put.Load(); put > eventlog.MaxValueBytes*2/3 {
		t.Errorf("%d bytes were put, which is more than the first shard", put)
	}

	f.during(func() { f.erase("other", 7) }).saveRows(7, rows)
	f.holdsRows(7, rows)
}

func TestRowsTooLargeForAShardAreStoredWholeAndEmptiedByAnErasure(t *testing.T) {
	f, rows := newFixture(t), table(2, eventlog.MaxValueBytes)
	f.saveRows(5, rows)
	f.holdsRows(5, rows)
	f.erase(first, 6)
	f.holdsRows(0, nil)
	testkit.Same(t, len(f.parts()), 0)
}

func TestADamagedShardReadsAsMissingAndGoesWithAnErasure(t *testing.T) {
	f := newFixture(t)
	f.saveRows(5, table(200, 4<<10))
	bucket, parts := f.Log.Bucket(f.Bucket), f.parts()
	for _, key := range parts {
		value, revision, err := bucket.Get(t.Context(), key)
		testkit.OK(t, err)
		value[len(value)-9] ^= 1
		testkit.Must(bucket.Put(t.Context(), key, value, revision))
	}
	f.holdsRows(0, nil)
	f.erase(first, 6)
	testkit.Same(t, len(f.parts()), len(parts)-1)
}

// The first release deletes a checkpoint that has a size and a cursor before the
// tombstone, and each part outside the group of one that it keeps.
func TestTheFirstReleaseCanTellWhatToErase(t *testing.T) {
	onEachSize(t, func(f fixture, rows map[string][]byte) {
		f.saveRows(5, rows)
		f.erase(first, 9)
		value, _, err := f.Log.Bucket(f.Bucket).Get(f.Context(), "h/"+list)
		testkit.OK(f, err)
		var h struct {
			Version, Group string
			Cursor         eventlog.Cursor
			Size, Parts    int
		}
		line, _, _ := bytes.Cut(value, []byte("\n"))
		testkit.OK(f, json.Unmarshal(line, &h))
		testkit.Same(f, []any{h.Version, h.Size > 0, h.Cursor.Position(), h.Parts}, []any{"1", true, eventlog.Position(5), len(f.parts())})
		for _, key := range testkit.Must(f.Log.Bucket(f.Bucket).Keys(f.Context(), "")) {
			testkit.Same(f, key == "h/"+list || strings.HasPrefix(key, "p/"+h.Group+"/"), true)
		}
	})
}

func TestALaterErasureFinishesOneThatOnlyFenced(t *testing.T) {
	f, rows := newFixture(t), table(200, 4<<10)
	f.saveRows(5, rows)
	interrupted := f.Store
	interrupted.Log = cutLog{Log: f.Log, cut: func(string) error { return eventlog.ErrUnavailable }}
	if err := interrupted.Erase(t.Context(), checkpoint.Tombstones{first: 9}, nil); err == nil {
		t.Fatal("the erasure was not interrupted")
	}
	f.holdsRows(5, rows)
	f.erase(first, 9)
	rows[first] = nil
	f.holdsRows(5, rows)
}
