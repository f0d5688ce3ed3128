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

// audit makes sure that the server never starts on a log that has silently
// become shorter. After an orderly close it trusts the older blocks that look
// as the ledger says. After a crash it reads them all, as the server does.
//
// It never reads or changes the blocks of a stream whose format it does not know,
// and only checks that the server still finds its end.
type audit struct {
	server string // the version
	// unknown holds why each stream that is not audited is not.
	unknown map[string]string

	dir     string
	logger  *slog.Logger
	ledger  ledger
	closed  bool // whether the ledger is up to date
	salvage bool
}

// inspect checks a store whose server does not run, and mends what it may.
func inspect(dir string, closed bool, server string, logger *slog.Logger) (*audit, error) {
	a := &audit{server: server, unknown: map[string]string{}, dir: dir, logger: logger, closed: closed}
	data, err := os.ReadFile(filepath.Join(dir, ledgerFile))
	if err != nil || json.Unmarshal(data, &a.ledger) != nil {
		a.ledger, a.closed = nil, false
	}
	if _, err := os.Stat(filepath.Join(dir, salvageFile)); err == nil {
		a.salvage, a.closed = true, false
	}
	streams, err := a.streams()
	if err != nil {
		return nil, err
	}
	for _, stream := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(streams, maps.Keys(a.ledger))))) {
		err := a.inspectStream(stream)
		if err == nil && a.salvage {
			err = remove(a.path(stream, damageNote))
		}
		if err == nil && a.salvage && a.unknown[stream] == "" {
			err = a.dropIndex(stream)
		}
		// Salvage can free positions, so nothing derived from the log may stay.
		if !strings.HasPrefix(stream, logPrefix) && (a.salvage || errors.Is(err, eventlog.ErrCorrupt)) {
			err = a.discard(stream)
		}
		if err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *audit) inspectStream(stream string) error {
	blocks, err := a.blocks(stream)
	if err != nil {
		return err
	}
	if note, err := os.ReadFile(a.path(stream, damageNote)); err == nil && !a.salvage {
		return a.corrupt("%s", note)
	}
	if a.unknown[stream], err = a.whyUnknown(stream); err != nil {
		return err
	}
	if why := a.unknown[stream]; why != "" {
		a.logger.Warn("a stream's files are neither checked nor salvaged", "stream", stream, "reason", why)
		return a.syncEnd(stream, blocks)
	}
	known := a.ledger[stream]
	if a.closed {
		for _, was := range known.Blocks {
			i, found := slices.BinarySearchFunc(blocks, was, byIndex)
			if was.Size > 0 && (!found || blocks[i].Size < was.Size) {
				return a.corrupt("%s is missing or has been cut short", a.blockPath(stream, was.Index))
			}
		}
	}
	var last uint64
	for i, block := range a.toRead(blocks, known) {
		// A write that a crash cut short was never acknowledged, unless the ledger has it.
		unfinished := func(reached uint64) bool {
			return !a.closed && i == len(blocks)-1 && max(last, reached) >= known.Last
		}
		reached, err := a.inspectBlock(stream, block.Index, unfinished)
		if err != nil {
			return err
		}
		last = max(last, reached)
	}
	if !a.closed && !a.salvage && last < known.Last {
		return a.endsEarly(stream, last)
	}
	return a.syncEnd(stream, blocks)
}

// syncEnd is for a holder that was killed between a write and its sync. It has left a
// commit that its writer is about to find, and to take for durable.
func (a *audit) syncEnd(stream string, blocks []blockEntry) error {
	if a.closed || len(blocks) == 0 {
		return nil
	}
	return syncFile(a.blockPath(stream, blocks[len(blocks)-1].Index))
}

func (a *audit) endsEarly(stream string, last uint64) error {
	return a.corrupt("%s ends at position %d, but had reached %d", a.path(stream), last, a.ledger[stream].Last)
}

// toRead returns the blocks whose checksums must be verified, oldest first.
func (a *audit) toRead(blocks []blockEntry, known streamEntry) (read []blockEntry) {
	budget := int64(recheckBytes)
	for _, block := range slices.Backward(blocks) {
		if budget -= block.Size; !a.closed || budget >= 0 || !slices.Contains(known.Blocks, block) {
			read = append(read, block)
		}
	}
	slices.Reverse(read)
	return read
}

// inspectBlock returns the highest sequence in a block. It drops half a record at
// the end if unfinished, given that sequence, says that it is no commit.
func (a *audit) inspectBlock(stream string, index int, unfinished func(reached uint64) bool) (uint64, error) {
	path := a.blockPath(stream, index)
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
	case a.salvage && !recognised(data, scan):
		return 0, fmt.Errorf("%w: salvage recognises nothing in %s, and leaves it; open the store with the program that wrote it, or move it out of the directory to go on without it",
			eventlog.ErrCorrupt, path)
	case a.salvage:
		a.logger.Warn("dropping damaged commits", "file", path, "offset", scan.damage)
		if err = a.keep(fmt.Sprintf("%s.%d.blk", stream, index), data); err == nil {
			err = replaceFile(path, bytes.Join(scan.intact, nil))
		}
	default:
		return 0, a.corrupt("%s is unreadable at byte %d", path, scan.damage)
	}
	return scan.last, errors.Join(err, a.dropIndex(stream))
}

// confirm compares the streams on disk with those that the server has loaded,
// and reports whether it must start again.
func (a *audit) confirm(loaded map[string]uint64) (again bool, err error) {
	streams, err := a.streams()
	if err != nil {
		return false, err
	}
	for stream, why := range a.unknown {
		if why == "" || !strings.HasPrefix(stream, logPrefix) {
			continue
		}
		last, ok := loaded[stream]
		if !ok && slices.Contains(streams, stream) {
			return false, fmt.Errorf("the server cannot load %s, and it is left as found since %s; open it with the server and settings that wrote it, or restore a backup",
				a.path(stream), why)
		}
		if last < a.ledger[stream].Last && !a.salvage {
			return false, a.endsEarly(stream, last)
		}
	}
	for _, stream := range streams {
		if _, ok := loaded[stream]; ok {
			continue
		}
		blocks, err := a.blocks(stream)
		if err != nil {
			return false, err
		}
		// A crash while a stream is being made leaves one that is empty.
		if strings.HasPrefix(stream, logPrefix) && slices.ContainsFunc(blocks, func(b blockEntry) bool { return b.Size > 0 }) {
			if !a.salvage {
				return false, a.corrupt("the server cannot load %s", a.path(stream))
			}
			// Without its settings, the blocks are taken up when the log is made again.
			if err := errors.Join(remove(a.path(stream, "meta.inf")), remove(a.path(stream, "meta.sum"))); err != nil {
				return false, err
			}
			continue
		}
		if err := a.discard(stream); err != nil {
			return false, err
		}
		again = true
	}
	if a.salvage && !again {
		a.ledger = nil
		return false, errors.Join(remove(filepath.Join(a.dir, ledgerFile)), remove(filepath.Join(a.dir, salvageFile)))
	}
	return again, nil
}

// record writes the ledger of a store whose server has stopped, if it changed.
func (a *audit) record(last map[string]uint64) error {
	now := ledger{}
	for stream, sequence := range last {
		blocks, err := a.blocks(stream)
		if err != nil {
			return err
		}
		now[stream] = streamEntry{Last: sequence, Blocks: blocks}
	}
	if maps.EqualFunc(now, a.ledger, func(x, y streamEntry) bool { return x.Last == y.Last && slices.Equal(x.Blocks, y.Blocks) }) {
		return nil
	}
	return now.write(a.dir)
}

func (a *audit) corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s; restore the directory from a backup, or create the empty file %s to go on without what is lost",
		eventlog.ErrCorrupt, fmt.Sprintf(format, args...), filepath.Join(a.dir, salvageFile))
}

// discard removes a stream that holds no commits, which is then made anew.
func (a *audit) discard(stream string) error {
	a.logger.Warn("discarding a damaged stream that holds no commits", "stream", stream)
	if err := os.RemoveAll(a.path(stream)); err != nil {
		return err
	}
	if _, known := a.ledger[stream]; !known {
		return nil
	}
	delete(a.ledger, stream)
	return a.ledger.write(a.dir)
}

func (a *audit) keep(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Join(a.dir, damagedDir), 0o700); err != nil {
		return err
	}
	return replaceFile(filepath.Join(a.dir, damagedDir, name), data)
}

// dropIndex makes the server rebuild its summary of a stream's blocks.
func (a *audit) dropIndex(stream string) error { return remove(a.path(stream, "msgs", "index.db")) }

func (a *audit) path(elements ...string) string {
	return filepath.Join(a.dir, streamsDir, filepath.Join(elements...))
}

func (a *audit) blockPath(stream string, index int) string {
	return a.path(stream, "msgs", strconv.Itoa(index)+".blk")
}

func (a *audit) streams() (names []string, err error) {
	entries, err := list(a.path())
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), "TURNSTILE_") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// blocks lists a stream's block files, oldest first.
func (a *audit) blocks(stream string) (blocks []blockEntry, err error) {
	entries, err := list(a.path(stream, "msgs"))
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
