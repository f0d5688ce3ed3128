package embedded

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
)

const (
	logPrefix = "TURNSTILE_LOG_"
	// recheckBytes is how much of each stream's end is read on every start, even
	// if its files look untouched.
	recheckBytes = 8 << 20
)

// ledger is what each stream looked like when the store was last closed.
type ledger map[string]streamEntry

type streamEntry struct {
	Last   uint64       `json:"last"`
	Blocks []blockEntry `json:"blocks"`
}

type blockEntry struct {
	Index    int   `json:"index"`
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
}

// inspection makes sure that the server never starts on a log that has silently
// become shorter. After an orderly close it trusts the older blocks that look
// as the ledger says. After a crash it reads them all, as the server does.
//
// It never reads or changes the blocks of a stream whose format it does not know,
// and only checks that the server still finds its end.
type inspection struct {
	server string // the version
	// unknown holds why each stream that is not inspected is not.
	unknown map[string]string

	dir     string
	logger  *slog.Logger
	ledger  ledger
	closed  bool // whether the ledger is up to date
	salvage bool
}

// inspect checks a store whose server does not run, and mends what it may.
func inspect(dir string, closed bool, server string, logger *slog.Logger) (*inspection, error) {
	in := &inspection{server: server, unknown: map[string]string{}, dir: dir, logger: logger, closed: closed}
	data, err := os.ReadFile(filepath.Join(dir, ledgerFile))
	if err != nil || json.Unmarshal(data, &in.ledger) != nil {
		in.ledger, in.closed = nil, false
	}
	if _, err := os.Stat(filepath.Join(dir, salvageFile)); err == nil {
		in.salvage, in.closed = true, false
	}
	streams, err := in.streams()
	if err != nil {
		return nil, err
	}
	for _, stream := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(streams, maps.Keys(in.ledger))))) {
		err := in.inspectStream(stream)
		if err == nil && in.salvage {
			err = remove(in.path(stream, damageNote))
		}
		if err == nil && in.salvage && in.unknown[stream] == "" {
			err = in.dropIndex(stream)
		}
		// Salvage can free positions, so nothing derived from the log may stay.
		if !strings.HasPrefix(stream, logPrefix) && (in.salvage || errors.Is(err, eventlog.ErrCorrupt)) {
			err = in.discard(stream)
		}
		if err != nil {
			return nil, err
		}
	}
	return in, nil
}

func (in *inspection) inspectStream(stream string) error {
	blocks, err := in.blocks(stream)
	if err != nil {
		return err
	}
	if note, err := os.ReadFile(in.path(stream, damageNote)); err == nil && !in.salvage {
		return in.corrupt("%s", note)
	}
	if in.unknown[stream], err = in.whyUnknown(stream); err != nil {
		return err
	}
	if why := in.unknown[stream]; why != "" {
		in.logger.Warn("a stream's files are neither checked nor salvaged", "stream", stream, "reason", why)
		return in.syncEnd(stream, blocks)
	}
	known := in.ledger[stream]
	if in.closed {
		for _, was := range known.Blocks {
			i, found := slices.BinarySearchFunc(blocks, was, byIndex)
			if was.Size > 0 && (!found || blocks[i].Size < was.Size) {
				return in.corrupt("%s is missing or has been cut short", in.blockPath(stream, was.Index))
			}
		}
	}
	var last uint64
	for i, block := range in.toRead(blocks, known) {
		// A write that a crash cut short was never acknowledged, unless the ledger has it.
		unfinished := func(reached uint64) bool {
			return !in.closed && i == len(blocks)-1 && max(last, reached) >= known.Last
		}
		reached, err := in.inspectBlock(stream, block.Index, unfinished)
		if err != nil {
			return err
		}
		last = max(last, reached)
	}
	if !in.closed && !in.salvage && last < known.Last {
		return in.endsEarly(stream, last)
	}
	return in.syncEnd(stream, blocks)
}

// syncEnd is for a holder that was killed between a write and its sync. It has left a
// commit that its writer is about to find, and to take for durable. A batch may have
// begun in the block before the last.
func (in *inspection) syncEnd(stream string, blocks []blockEntry) error {
	if in.closed {
		return nil
	}
	for _, block := range blocks[max(len(blocks)-2, 0):] {
		if err := syncFile(in.blockPath(stream, block.Index)); err != nil {
			return err
		}
	}
	return nil
}

func (in *inspection) endsEarly(stream string, last uint64) error {
	return in.corrupt("%s ends at position %d, but had reached %d", in.path(stream), last, in.ledger[stream].Last)
}

// toRead returns the blocks whose checksums must be verified, oldest first.
func (in *inspection) toRead(blocks []blockEntry, known streamEntry) (read []blockEntry) {
	budget := int64(recheckBytes)
	for _, block := range slices.Backward(blocks) {
		budget -= block.Size
		if !in.closed || budget >= 0 || !slices.Contains(known.Blocks, block) {
			read = append(read, block)
		}
	}
	slices.Reverse(read)
	return read
}

// inspectBlock returns the highest sequence in a block. It drops half a record at
// the end if unfinished, given that sequence, says that it is no commit.
func (in *inspection) inspectBlock(stream string, index int, unfinished func(reached uint64) bool) (uint64, error) {
	path := in.blockPath(stream, index)
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	scan, err := scanBlock(stream, index, data)
	switch {
	case err != nil || scan.damage < 0:
		return scan.last, err
	case scan.torn && unfinished(scan.last):
		err = os.Truncate(path, int64(scan.damage))
	case in.salvage && !recognised(data, scan):
		return 0, fmt.Errorf("%w: salvage recognises nothing in %s, and leaves it; open the store with the program that wrote it, or move it out of the directory to go on without it",
			eventlog.ErrCorrupt, path)
	case in.salvage:
		in.logger.Warn("dropping damaged commits", "file", path, "offset", scan.damage)
		if err = in.keep(fmt.Sprintf("%s.%d.blk", stream, index), data); err == nil {
			err = replaceFile(path, bytes.Join(scan.intact, nil))
		}
	default:
		return 0, in.corrupt("%s is unreadable at byte %d", path, scan.damage)
	}
	return scan.last, errors.Join(err, in.dropIndex(stream))
}

// confirm compares the streams on disk with those that the server has loaded,
// and reports whether it must start again.
func (in *inspection) confirm(loaded map[string]uint64) (again bool, err error) {
	streams, err := in.streams()
	if err != nil {
		return false, err
	}
	for stream, why := range in.unknown {
		if why == "" || !strings.HasPrefix(stream, logPrefix) {
			continue
		}
		last, ok := loaded[stream]
		if !ok && slices.Contains(streams, stream) {
			return false, fmt.Errorf("the server cannot load %s, and it is left as found since %s; open it with the server and settings that wrote it, or restore a backup",
				in.path(stream), why)
		}
		if last < in.ledger[stream].Last && !in.salvage {
			return false, in.endsEarly(stream, last)
		}
	}
	for _, stream := range streams {
		if _, ok := loaded[stream]; ok {
			continue
		}
		blocks, err := in.blocks(stream)
		if err != nil {
			return false, err
		}
		// A crash while a stream is being made leaves one that is empty.
		if strings.HasPrefix(stream, logPrefix) && slices.ContainsFunc(blocks, func(b blockEntry) bool { return b.Size > 0 }) {
			if !in.salvage {
				return false, in.corrupt("the server cannot load %s", in.path(stream))
			}
			// Without its settings, the blocks are taken up when the log is made again.
			if err := errors.Join(remove(in.path(stream, "meta.inf")), remove(in.path(stream, "meta.sum"))); err != nil {
				return false, err
			}
			continue
		}
		if err := in.discard(stream); err != nil {
			return false, err
		}
		again = true
	}
	if in.salvage && !again {
		in.ledger = nil
		return false, errors.Join(remove(filepath.Join(in.dir, ledgerFile)), remove(filepath.Join(in.dir, salvageFile)))
	}
	return again, nil
}

// record writes the ledger of a store whose server has stopped, if it changed.
func (in *inspection) record(last map[string]uint64) error {
	now := ledger{}
	for stream, sequence := range last {
		blocks, err := in.blocks(stream)
		if err != nil {
			return err
		}
		now[stream] = streamEntry{Last: sequence, Blocks: blocks}
	}
	if maps.EqualFunc(now, in.ledger, func(x, y streamEntry) bool { return x.Last == y.Last && slices.Equal(x.Blocks, y.Blocks) }) {
		return nil
	}
	return now.write(in.dir)
}

func (in *inspection) corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s; restore the directory from a backup, or create the empty file %s to go on without what is lost",
		eventlog.ErrCorrupt, fmt.Sprintf(format, args...), filepath.Join(in.dir, salvageFile))
}

// discard removes a stream that holds no commits, which is then made anew.
func (in *inspection) discard(stream string) error {
	in.logger.Warn("discarding a damaged stream that holds no commits", "stream", stream)
	if err := os.RemoveAll(in.path(stream)); err != nil {
		return err
	}
	if _, known := in.ledger[stream]; !known {
		return nil
	}
	delete(in.ledger, stream)
	return in.ledger.write(in.dir)
}

func (in *inspection) keep(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Join(in.dir, damagedDir), 0o700); err != nil {
		return err
	}
	return replaceFile(filepath.Join(in.dir, damagedDir, name), data)
}

// dropIndex makes the server rebuild its summary of a stream's blocks.
func (in *inspection) dropIndex(stream string) error {
	return remove(in.path(stream, "msgs", "index.db"))
}

func (in *inspection) path(elements ...string) string {
	return filepath.Join(in.dir, streamsDir, filepath.Join(elements...))
}

func (in *inspection) blockPath(stream string, index int) string {
	return in.path(stream, "msgs", strconv.Itoa(index)+".blk")
}

func (in *inspection) streams() (names []string, err error) {
	entries, err := list(in.path())
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), "TURNSTILE_") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// blocks lists a stream's block files, oldest first.
func (in *inspection) blocks(stream string) (blocks []blockEntry, err error) {
	entries, err := list(in.path(stream, "msgs"))
	for _, entry := range entries {
		name, isBlock := strings.CutSuffix(entry.Name(), ".blk")
		if index, err := strconv.Atoi(name); isBlock && err == nil {
			info, err := entry.Info()
			if err != nil {
				return nil, err
			}
			blocks = append(blocks, blockEntry{Index: index, Size: info.Size(), Modified: info.ModTime().UnixNano()})
		}
	}
	slices.SortFunc(blocks, byIndex)
	return blocks, err
}

func byIndex(x, y blockEntry) int { return cmp.Compare(x.Index, y.Index) }

func list(dir string) ([]os.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (l ledger) write(dir string) error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, ledgerFile), data)
}
