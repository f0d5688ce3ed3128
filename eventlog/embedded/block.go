package embedded

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"

	"github.com/minio/highwayhash"
)

// The server keeps a stream in numbered block files. Each is a run of records:
//
//	length:4 sequence:8 time:8 subjectLength:2 subject [headerLength:4 header] data checksum:8
//
// The server drops a bad record and all that follow it in the block, without
// telling any client. So blocks are read here before it sees them.
const (
	recordPrefix   = 22
	recordChecksum = 8
	flagHeader     = 1 << 31 // in the length
	flagsRemoved   = 3 << 62 // in the sequence: erased, or a tombstone
	maxRecordBytes = 2 << 20 // well above the server's max_payload
)

// blockScan is what a block file holds.
type blockScan struct {
	intact [][]byte // the runs of good records
	last   uint64   // their highest sequence
	// damage is the offset of the first byte that is in no good record, or -1.
	damage int
	// torn means that the only damage is a last record that was never finished.
	torn bool
}

func scanBlock(stream string, index int, data []byte) (blockScan, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%s-%d", stream, index))
	digest, err := highwayhash.New64(key[:])
	if err != nil {
		return blockScan{}, err
	}
	scan, sum := blockScan{damage: -1}, make([]byte, 0, recordChecksum)
	for at := 0; at < len(data); at++ {
		start := at
		for size := recordSize(data[at:], digest, sum); size > 0; size = recordSize(data[at:], digest, sum) {
			scan.last = max(scan.last, binary.LittleEndian.Uint64(data[at+4:])&^flagsRemoved)
			at += size
		}
		if at > start {
			scan.intact, scan.torn = append(scan.intact, data[start:at]), false
		}
		if at < len(data) && scan.damage < 0 {
			scan.damage, scan.torn = at, isUnfinished(data[at:], digest)
		}
	}
	return scan, nil
}

// recordSize returns the size of the good record that data begins with, or 0.
func recordSize(data []byte, digest hash.Hash64, sum []byte) int {
	if len(data) < recordPrefix {
		return 0
	}
	length := binary.LittleEndian.Uint32(data)
	size, subjectEnd := int(length&^flagHeader), recordPrefix+int(binary.LittleEndian.Uint16(data[20:]))
	body := subjectEnd
	if length&flagHeader != 0 {
		body += 4
	}
	if size > min(len(data), maxRecordBytes) || body+recordChecksum > size {
		return 0
	}
	digest.Reset()
	digest.Write(data[4:20])
	digest.Write(data[recordPrefix:subjectEnd])
	digest.Write(data[body : size-recordChecksum])
	if !bytes.Equal(digest.Sum(sum), data[size-recordChecksum:size]) {
		return 0
	}
	return size
}

// isUnfinished reports whether the end of a file looks like a write that a
// crash or a full disk cut short: less than one record, or only zeros.
func isUnfinished(rest []byte, digest hash.Hash64) bool {
	if len(rest) < recordPrefix || len(bytes.TrimLeft(rest, "\x00")) == 0 {
		return true
	}
	length := binary.LittleEndian.Uint32(rest)
	if size := int(length &^ flagHeader); size <= len(rest) || size > maxRecordBytes {
		return false
	}
	// The checksum leaves out the length. A whole record with a wrong one is damage.
	whole := bytes.Clone(rest)
	binary.LittleEndian.PutUint32(whole, length&flagHeader|uint32(len(whole)))
	return recordSize(whole, digest, nil) == 0
}
