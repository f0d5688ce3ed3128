package embedded

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	memoryRoot    = "/dev/shm"
	folderPattern = "turnstile-staging-*"
	// These are enough for a few of the largest batches.
	minMemory = 16 << 20
	minFiles  = 64
)

// memoryFolder is a private folder on a memory file system. It is locked while it is
// open, so one that can be locked belongs to a process that has died.
type memoryFolder struct {
	dir *os.File
	// secret names the folder inside it that is linked to. Others can list the outer
	// name, and take it once it has been removed, but cannot make the link lead anywhere.
	secret string
}

// newMemoryFolder returns nil if the system has no room for one.
func newMemoryFolder() *memoryFolder {
	if !hasMemory(memoryRoot) {
		return nil
	}
	path, err := os.MkdirTemp(memoryRoot, folderPattern)
	if err != nil {
		return nil
	}
	folder := lockFolder(path)
	if folder == nil {
		_ = os.Remove(path) // Another process may have taken it for an orphan.
		return nil
	}
	folder.secret = rand.Text()
	if err := os.Mkdir(folder.target(), 0o700); err != nil {
		_ = folder.remove() // It is empty.
		return nil
	}
	return folder
}

// removeOrphanedFolders removes what this user's crashed holders have left, of any
// store. Their own stores may have been deleted, or opened by an earlier release.
func removeOrphanedFolders() {
	paths, _ := filepath.Glob(filepath.Join(memoryRoot, folderPattern)) // The pattern is sound.
	for _, path := range paths {
		if folder := lockFolder(path); folder != nil {
			_ = folder.remove() // The next holder tries again.
		}
	}
}

// lockFolder returns nil unless path is a folder of this user's that is not in use.
func lockFolder(path string) *memoryFolder {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	if isOurs(dir) {
		if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return &memoryFolder{dir: dir}
		}
	}
	_ = dir.Close() // Nothing was written.
	return nil
}

func isOurs(file *os.File) bool {
	var info unix.Stat_t
	return unix.Fstat(int(file.Fd()), &info) == nil && int(info.Uid) == os.Geteuid()
}

// target is what to link to.
func (f *memoryFolder) target() string { return filepath.Join(f.dir.Name(), f.secret) }

func (f *memoryFolder) usable() bool { return hasMemory(f.target()) }

func (f *memoryFolder) remove() error {
	var err error
	if f.hasItsName() {
		err = os.RemoveAll(f.dir.Name())
	}
	return errors.Join(err, f.dir.Close())
}

func (f *memoryFolder) hasItsName() bool {
	open, err := f.dir.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(f.dir.Name())
	return err == nil && os.SameFile(open, named)
}

// hasMemory reports whether path is on a memory file system that can take batches.
func hasMemory(path string) bool {
	var system unix.Statfs_t
	if unix.Statfs(path, &system) != nil || system.Type != unix.TMPFS_MAGIC || system.Flags&unix.ST_RDONLY != 0 {
		return false
	}
	// A total of 0 means that there is no limit.
	hasBytes := system.Blocks == 0 || system.Bavail*uint64(system.Bsize) >= minMemory
	hasFiles := system.Files == 0 || system.Ffree >= minFiles
	return hasBytes && hasFiles
}
