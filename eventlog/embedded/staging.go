package embedded

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// batchesDir, in a stream's directory, is where the server stages batches.
	batchesDir = "batches"
	// tendEvery bounds how long a new namespace stages on disk, and how long batches
	// are refused once their folder has gone. The server reports neither.
	tendEvery = time.Second
)

// staging has the server stage its batches in memory, wherever that is possible.
//
// The server writes and syncs each batch in a store of its own before it writes the
// stream, so that it can finish the batch after a crash. The log needs none of that: the
// commits of a batch are independent, and are acknowledged only after the stream's sync.
// So each log's directory for batches is made a link to a [memoryFolder].
//
// Nothing here can fail a commit. A batch that cannot be staged is refused as a whole,
// and its commits then go one by one.
type staging struct {
	files  inspection // only to find the streams
	logger *slog.Logger

	mu     sync.Mutex
	folder *memoryFolder // nil while batches are staged on disk
	ended  bool
}

// newStaging clears up after crashed holders. The server must not be running.
func newStaging(dir, server string, logger *slog.Logger) *staging {
	s := &staging{files: inspection{dir: dir}, logger: logger, ended: !knownServers.MatchString(server)}
	removeOrphanedFolders()
	s.unlink()
	return s
}

// tend links every log to a folder that works, or none if there is no such folder.
func (s *staging) tend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	if s.folder != nil && !s.folder.usable() {
		s.release()
	}
	if s.folder == nil {
		s.folder = newMemoryFolder()
	}
	if s.folder == nil {
		return
	}
	for _, path := range s.paths() {
		if target, _ := os.Readlink(path); target == s.folder.target() {
			continue
		}
		s.note(os.RemoveAll(path))
		s.note(os.Symlink(s.folder.target(), path))
	}
}

// abandon is for when a batch could not be written. The server then keeps that batch, and
// counts it against its limit for as long as it runs, so memory gets no second chance.
func (s *staging) abandon() {
	s.close()
	for _, path := range s.paths() {
		s.note(os.RemoveAll(path))
	}
}

// close leaves nothing in memory, and no link in the store.
func (s *staging) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.release()
}

func (s *staging) release() {
	if s.folder == nil {
		return
	}
	s.unlink()
	s.note(s.folder.remove())
	s.folder = nil
}

func (s *staging) unlink() {
	for _, path := range s.paths() {
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			s.note(os.Remove(path))
		}
	}
}

// paths returns where each log stages its batches.
func (s *staging) paths() (paths []string) {
	streams, err := s.files.streams()
	s.note(err)
	for _, stream := range streams {
		if strings.HasPrefix(stream, logPrefix) {
			paths = append(paths, s.files.path(stream, batchesDir))
		}
	}
	return paths
}

func (s *staging) note(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.logger.Debug("cannot change where batches are staged", "error", err)
	}
}
