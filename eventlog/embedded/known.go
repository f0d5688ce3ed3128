package embedded

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
)

// knownServers matches the releases of nats-server whose files the inspection can read.
// They are private to the server, and the program's go.mod chooses its version. Add a
// series only once this package's tests pass with it.
var knownServers = regexp.MustCompile(`^2\.15\.\d+$`)

// compressedMagic starts a block that the server has compressed with S2. Such blocks
// stay when compression is turned off again.
const compressedMagic = "cmp\x01"

// whyUnknown says why the inspection cannot read a stream's files, or nothing if it can.
func (in *inspection) whyUnknown(stream string) (string, error) {
	if !knownServers.MatchString(in.server) {
		return fmt.Sprintf("this release does not know the files of nats-server %s", in.server), nil
	}
	if _, err := os.Stat(in.path(stream, "meta.key")); err == nil {
		return "it is encrypted", nil
	}
	var settings struct {
		Compression string `json:"compression"`
	}
	// Settings that cannot be read are damage, which shows when the server starts.
	data, _ := os.ReadFile(in.path(stream, "meta.inf"))
	if json.Unmarshal(data, &settings) == nil && settings.Compression != "" && settings.Compression != "none" {
		return "it is compressed", nil
	}
	blocks, err := in.blocks(stream)
	if err != nil {
		return "", err
	}
	for _, block := range blocks {
		compressed, err := startsWith(in.blockPath(stream, block.Index), compressedMagic)
		if compressed || err != nil {
			return "it has compressed blocks", err
		}
	}
	return "", nil
}

func startsWith(path, prefix string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	start, err := io.ReadAll(io.LimitReader(file, int64(len(prefix))))
	return string(start) == prefix, errors.Join(err, file.Close())
}

// recognised reports whether a damaged block is in the known format, so that what its
// scan cannot read is really lost: it has a good record, starts as a record does, or
// holds nothing but zeros.
func recognised(data []byte, scan blockScan) bool {
	subject := data[min(recordPrefix, len(data)):]
	return len(scan.intact) > 0 || bytes.HasPrefix(subject, []byte("turnstile.")) || len(bytes.TrimLeft(data, "\x00")) == 0
}
