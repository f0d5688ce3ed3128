package embedded_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/logtest"
)

const (
	logDir    = "jetstream/$G/streams/TURNSTILE_LOG_default"
	bucketDir = "jetstream/$G/streams/TURNSTILE_KV_default"
	block     = "msgs/1.blk"
)

// damages are ways to spoil the directory of a stream.
var damages = map[string]func(t *testing.T, stream string){
	"a byte in the middle": func(t *testing.T, stream string) {
		edit(t, stream, block, func(data []byte) []byte { data[len(data)/2] ^= 1; return data })
	},
	"a byte in the last record": func(t *testing.T, stream string) {
		edit(t, stream, block, func(data []byte) []byte { data[len(data)-12] ^= 1; return data })
	},
	"the first length": func(t *testing.T, stream string) {
		edit(t, stream, block, func(data []byte) []byte { data[2] ^= 1; return data })
	},
	"a block cut short": func(t *testing.T, stream string) {
		edit(t, stream, block, func(data []byte) []byte { return data[:len(data)-30] })
	},
	"a block of zeros": func(t *testing.T, stream string) {
		edit(t, stream, block, func(data []byte) []byte { clear(data); return data })
	},
	"a missing block":  func(t *testing.T, stream string) { ok(t, os.Remove(filepath.Join(stream, block))) },
	"a missing stream": func(t *testing.T, stream string) { ok(t, os.RemoveAll(stream)) },
	"the settings": func(t *testing.T, stream string) {
		edit(t, stream, "meta.inf", func(data []byte) []byte { return data[1:] })
	},
}

// eachDamage spoils one stream of a store that has five commits and two keys.
func eachDamage(t *testing.T, stream string, check func(t *testing.T, dir string, ids []string)) {
	for name, damage := range damages {
		for _, ending := range []string{"a close", "a crash"} {
			t.Run(name+" after "+ending, func(t *testing.T) {
				dir, ids := closedStore(t)
				if ending == "a crash" {
					hold(t, dir).kill()
				}
				damage(t, filepath.Join(dir, stream))
				check(t, dir, ids)
			})
		}
	}
}

func TestDamagedCommitsAreRefusedUntilSalvaged(t *testing.T) {
	t.Parallel()
	eachDamage(t, logDir, func(t *testing.T, dir string, ids []string) {
		marker := filepath.Join(dir, "salvage")
		for range 2 {
			_, err := embedded.Open(t.Context(), dir, patient())
			if fails(t, err, eventlog.ErrCorrupt); !strings.Contains(err.Error(), marker) {
				t.Fatalf("the error names no way out: %v", err)
			}
		}
		ok(t, os.WriteFile(marker, nil, 0o600))
		log := open(t, dir)
		if keys, err := log.Bucket(eventlog.Snapshots).Keys(t.Context(), ""); err != nil || len(keys) > 0 {
			t.Fatalf("snapshots of the damaged log remain: %v, %v", keys, err)
		}
		added := fill(t, log, "new", 1)
		ok(t, log.Close())
		if _, err := os.Stat(marker); err == nil {
			t.Fatal("the marker would accept later damage too")
		}

		var kept []string
		for commit, err := range open(t, dir).Follow(t.Context(), 0, nil) {
			if ok(t, err); commit.ID == added[0] {
				break
			}
			kept = append(kept, commit.ID)
		}
		if whole := strings.Contains(t.Name(), "missing") || strings.Contains(t.Name(), "zeros"); !whole && len(kept) < len(ids)-1 {
			t.Fatalf("only %v of %v were kept", kept, ids)
		}
	})
}

// Rot leaves a file's time alone, so in an old block only a read can find it.
func TestRotInAnOldBlockIsFoundByReading(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		block            string
		position, offset int
	}{
		"in the data":                   {"msgs/2.blk", 20, 1000},
		"in a length":                   {"msgs/2.blk", 20, -21},
		"in a length that startup sees": {"msgs/1.blk", 6, -21},
	} {
		block, session := c.block, fmt.Sprint("s", c.position)
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			log := open(t, dir)
			for i := range 36 {
				commit := logtest.Commit(fmt.Sprint("s", i+1), 1, 1)
				commit.Records[0].Data = json.RawMessage(`"` + strings.Repeat("x", 500_000) + `"`)
				_, err := log.Append(t.Context(), commit, 0)
				ok(t, err)
			}
			ok(t, log.Close())
			info, err := os.Stat(filepath.Join(dir, logDir, block))
			ok(t, err)
			edit(t, dir, logDir+"/"+block, func(data []byte) []byte {
				data[bytes.Index(data, []byte("turnstile.default.log."+session))+c.offset] ^= 1
				return data
			})
			ok(t, os.Chtimes(filepath.Join(dir, logDir, block), info.ModTime(), info.ModTime()))

			for range 2 {
				expectDamage(t, dir, session, eventlog.Position(c.position))
			}

			ok(t, os.WriteFile(filepath.Join(dir, "salvage"), nil, 0o600))
			if log = open(t, dir); len(history(t, log, "s5")) != 1 || len(history(t, log, session)) != 0 || len(history(t, log, "s36")) != 1 {
				t.Fatal("salvage did not keep just the sound commits")
			}
		})
	}
}

// expectDamage checks that no use of a store gets past the commit at a position.
func expectDamage(t *testing.T, dir, session string, position eventlog.Position) {
	t.Helper()
	log, err := embedded.Open(t.Context(), dir, patient())
	if err != nil {
		fails(t, err, eventlog.ErrCorrupt)
		return
	}
	defer log.Close()
	for commit, err := range log.Follow(t.Context(), 0, nil) {
		if err != nil || commit.Position >= position {
			fails(t, err, eventlog.ErrCorrupt)
		}
	}
	next, stop := iter.Pull2(log.Read(t.Context(), session, 0))
	defer stop()
	_, err, _ = next()
	fails(t, err, eventlog.ErrCorrupt)
	_, err = log.Append(t.Context(), logtest.Commit(session, 1, 1), 0)
	fails(t, err, eventlog.ErrCorrupt)
}

func TestDamagedBucketsAreEmptied(t *testing.T) {
	t.Parallel()
	eachDamage(t, bucketDir, func(t *testing.T, dir string, ids []string) {
		log := open(t, dir)
		if _, err := log.Bucket(eventlog.Snapshots).Put(t.Context(), "a", nil, 0); err != nil || !slices.Equal(history(t, log, "s"), ids) {
			t.Fatalf("got %v and the commits %v, want an empty bucket and %v", err, history(t, log, "s"), ids)
		}
	})
}

func TestWhatHoldsNoCommitIsMended(t *testing.T) {
	t.Parallel()
	garbage := func(data []byte) []byte { return bytes.Repeat([]byte{0xa5}, len(data)) }
	for name, damage := range map[string]func(t *testing.T, dir string){
		"index":   func(t *testing.T, dir string) { edit(t, dir, logDir+"/msgs/index.db", garbage) },
		"ledger":  func(t *testing.T, dir string) { edit(t, dir, "ledger.json", garbage) },
		"address": func(t *testing.T, dir string) { edit(t, dir, "address.json", garbage) },
		"unfinished write": func(t *testing.T, dir string) {
			hold(t, dir).kill()
			edit(t, dir, logDir+"/"+block, func(data []byte) []byte { return append(data, data[:50]...) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, ids := closedStore(t)
			damage(t, dir)
			if got := history(t, open(t, dir), "s"); !slices.Equal(got, ids) {
				t.Fatalf("got %v, want %v", got, ids)
			}
		})
	}
}

func TestAPurgeIsNoDamage(t *testing.T) {
	for _, crash := range []bool{false, true} {
		dir, ids := closedStore(t)
		var holder *process
		if crash {
			holder = hold(t, dir)
		}
		log := open(t, dir)
		ok(t, log.Purge(t.Context(), "s", 5))
		ok(t, log.Bucket(eventlog.Snapshots).Delete(t.Context(), "b"))
		ok(t, log.Close())
		if crash {
			holder.kill()
		}
		log = open(t, dir)
		keys, err := log.Bucket(eventlog.Snapshots).Keys(t.Context(), "")
		if got := history(t, log, "s"); err != nil || !slices.Equal(got, ids[4:]) || !slices.Equal(keys, []string{"a"}) {
			t.Fatalf("got the commits %v, the keys %v and %v, want %v and a", got, keys, err, ids[4:])
		}
	}
}

// A purge writes a marker for each commit, under that commit's old sequence. A
// block that it starts so seems to end long before the log does.
func TestAPurgeThatWasCutShortIsNoDamage(t *testing.T) {
	dir, ids := closedStore(t)
	hold(t, dir).kill()
	const markerBytes, markerFlag = 30, 1 << 62
	marker := make([]byte, markerBytes-8)
	binary.LittleEndian.PutUint32(marker, markerBytes)
	binary.LittleEndian.PutUint64(marker[4:], markerFlag|1)
	key := sha256.Sum256([]byte("TURNSTILE_LOG_default-2"))
	marker = binary.LittleEndian.AppendUint64(marker, highwayhash.Sum64(marker[4:20], key[:]))
	ok(t, os.WriteFile(filepath.Join(dir, logDir, "msgs/2.blk"), append(marker, marker[:10]...), 0o600))

	if got := history(t, open(t, dir), "s"); !slices.Equal(got, ids[1:]) {
		t.Fatalf("got %v, want %v", got, ids[1:])
	}
}

func TestTheServerNeedsItsSecret(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	_, err := nats.Connect(fmt.Sprint("nats://127.0.0.1:", addressOf(t, dir).Port))
	fails(t, err, nats.ErrAuthorization)
}

func closedStore(t *testing.T) (dir string, ids []string) {
	dir = t.TempDir()
	log := open(t, dir)
	ids = fill(t, log, "s", 5)
	for _, key := range []string{"a", "b"} {
		_, err := log.Bucket(eventlog.Snapshots).Put(t.Context(), key, []byte("value"), 0)
		ok(t, err)
	}
	ok(t, log.Close())
	return dir, ids
}

func edit(t *testing.T, dir, name string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	ok(t, err)
	ok(t, os.WriteFile(filepath.Join(dir, name), change(data), 0o600))
}

// addressOf returns zeros while no process holds dir.
func addressOf(t *testing.T, dir string) (at struct{ PID, Port int }) {
	data, err := os.ReadFile(filepath.Join(dir, "address.json"))
	ok(t, err)
	_ = json.Unmarshal(data, &at) // a new holder may be writing it
	return at
}
