package checkpoint

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/turnstile/turnstile/eventlog"
)

const (
	// shardBytes is the size that a shard should have before it is compressed. It is what
	// an erasure rewrites, and leaves a part room for a shard that chance has made larger.
	shardBytes = partBytes / 2
	// sampleRows is how many rows are measured to choose the number of shards.
	sampleRows = 1024
)

// Forgotten stands in for a row that an erasure has taken out. Whoever resumes from the
// checkpoint may still meet some of the session's events, and then its tombstone.
const Forgotten = "null"

var errBadShard = errors.New("a shard of the checkpoint is malformed")

// Rows is a checkpoint's data as one JSON value for each session. It is stored in shards
// by a hash of the session, so that an erasure changes one shard, and so that a large
// checkpoint is never whole in memory.
type Rows struct {
	Sessions []string
	// Encode returns the row of Sessions[i].
	Encode func(i int) ([]byte, error)
}

// Each visits the rows, up to the first error.
func (r Rows) Each(visit func(session string, row []byte) error) error {
	for i, session := range r.Sessions {
		row, err := r.Encode(i)
		if err == nil {
			err = visit(session, row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Data returns the rows as one JSON object.
func (r Rows) Data() ([]byte, error) { return joinRows(r.Each) }

// SplitRows returns the members of a JSON object.
func SplitRows(data []byte) (Rows, error) {
	var members map[string]json.RawMessage
	err := json.Unmarshal(data, &members)
	sessions := slices.Collect(maps.Keys(members))
	return Rows{Sessions: sessions, Encode: func(i int) ([]byte, error) { return members[sessions[i]], nil }}, err
}

func joinRows(each func(visit func(session string, row []byte) error) error) ([]byte, error) {
	data := []byte("{")
	err := each(func(session string, row []byte) error {
		name, err := json.Marshal(session)
		data = append(data, name...)
		data = append(data, ':')
		data = append(data, row...)
		data = append(data, ',')
		return err
	})
	return append(bytes.TrimSuffix(data, []byte(",")), '}'), err
}

// SaveRows is [Store.Save] for rows, and returns their size.
func (s Store) SaveRows(ctx context.Context, name string, cursor eventlog.Cursor, rows Rows) (int, error) {
	shards, size, err := rows.pack()
	if err != nil {
		return 0, err
	}
	if slices.ContainsFunc(shards, func(shard []byte) bool { return len(shard) > partBytes }) {
		// Only data that is whole can be cut within a row.
		data, err := rows.Data()
		if err != nil {
			return 0, err
		}
		return size, s.saveWhole(ctx, name, cursor, data)
	}
	first, parts := shards[0], [][]byte(nil)
	if len(shards) > 1 {
		// Every erasure rewrites the header, which should be cheap.
		first, parts = s2.Encode(nil, nil), shards
	}
	for i := range parts {
		parts[i] = seal(parts[i])
	}
	h := header{Version: s.Version, Cursor: cursor, Size: size, Parts: len(parts), Rows: true}
	h.Sum = h.sum(name, first)
	return size, s.write(ctx, name, h, first, parts)
}

// pack returns the compressed shards, and their size before that.
func (r Rows) pack() (shards [][]byte, size int, err error) {
	members := make([][]int, r.estimateSize()/shardBytes+1)
	for i, session := range r.Sessions {
		n := shardOf(session, len(members))
		members[n] = append(members[n], i)
	}
	var shard, packed []byte
	for _, indexes := range members {
		shard = shard[:0]
		for _, i := range indexes {
			row, err := r.Encode(i)
			if err != nil {
				return nil, 0, err
			}
			shard = appendRow(shard, r.Sessions[i], row)
		}
		packed = s2.Encode(packed[:cap(packed)], shard)
		shards = append(shards, bytes.Clone(packed))
		size += len(shard)
	}
	return shards, size, nil
}

func (r Rows) estimateSize() (size int) {
	step := len(r.Sessions)/sampleRows + 1
	for i := 0; i < len(r.Sessions); i += step {
		row, _ := r.Encode(i) // Packing meets the error again.
		size += step * (len(r.Sessions[i]) + len(row))
	}
	return size
}

func shardOf(session string, shards int) int {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(session)) // It never fails.
	return int(hash.Sum64() % uint64(shards))
}

// HasRows reports whether there is a good checkpoint, which is stored as [Rows].
func (c Packed) HasRows() bool { return c.rows }

// EachRow visits the rows of a checkpoint that has them, up to the first error. A row's
// bytes are valid only during its visit.
func (c Packed) EachRow(visit func(session string, row []byte) error) error {
	var shard []byte
	for _, packed := range c.blocks {
		var err error
		shard, err = s2.Decode(shard[:cap(shard)], packed)
		if err == nil {
			err = eachRow(shard, func(session, row []byte) error { return visit(string(session), row) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// appendRow adds a session and its row to a shard, each after its length.
func appendRow[Text string | []byte](shard []byte, session Text, row []byte) []byte {
	shard = binary.AppendUvarint(shard, uint64(len(session)))
	shard = append(shard, session...)
	shard = binary.AppendUvarint(shard, uint64(len(row)))
	return append(shard, row...)
}

func eachRow(shard []byte, visit func(session, row []byte) error) error {
	for len(shard) > 0 {
		var fields [2][]byte
		for i := range fields {
			length, n := binary.Uvarint(shard)
			if n <= 0 || length > uint64(len(shard)-n) {
				return errBadShard
			}
			fields[i], shard = shard[n:][:length], shard[n:][length:]
		}
		if err := visit(fields[0], fields[1]); err != nil {
			return err
		}
	}
	return nil
}

// seal gives a part a checksum of its own, since it changes while its header stays.
func seal(packed []byte) []byte {
	return append(fmt.Appendf(nil, "%08x\n", crc32.ChecksumIEEE(packed)), packed...)
}

// unseal returns nil if a part is damaged.
func unseal(part []byte) []byte {
	sum, packed, _ := bytes.Cut(part, []byte("\n"))
	if string(sum) != fmt.Sprintf("%08x", crc32.ChecksumIEEE(packed)) {
		return nil
	}
	return packed
}
