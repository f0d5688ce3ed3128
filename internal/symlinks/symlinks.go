// Package symlinks says where paths lead on this machine.
package symlinks

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// The work on a path grows with its length times its depth. Beyond these, where it leads
// is unknown.
const (
	maxPathBytes = 4 << 10
	maxDepth     = 256
	// maxDangling bounds the dangling links on the way, which may form a loop.
	maxDangling = 8
)

// maxRemembered bounds the places that a follower holds.
const maxRemembered = 1024

// Follow returns where a path leads on this machine, or nothing if that cannot be told or
// a link dangles. A file that does not exist yet lies where its directory leads.
func Follow(path string) string { return newFollower(0)(path) }

// Follower returns a [Follow] for the paths of one call, which looks at each directory
// that they share only once. A dangling link leads to the file that a write would create.
func Follower() func(path string) string { return newFollower(maxDangling) }

func newFollower(dangling int) func(string) string {
	f := follower{seen: make(map[string]place, 16)}
	return func(path string) string {
		f.dangling = dangling
		return f.follow(path).target
	}
}

type place struct {
	target  string
	missing bool
}

type follower struct {
	seen map[string]place
	// dangling is how many more dangling links the present path may go through.
	dangling int
}

func (f *follower) follow(path string) place {
	path = filepath.ToSlash(path)
	if len(path) > maxPathBytes || strings.Count(path, "/") > maxDepth {
		return place{}
	}
	return f.find(path)
}

func (f *follower) find(path string) place {
	if trimmed := strings.TrimRight(path, "/"); trimmed != filepath.ToSlash(filepath.VolumeName(path)) {
		path = trimmed
	}
	found, ok := f.seen[path]
	if !ok {
		found = f.look(path)
	}
	if !ok && len(f.seen) < maxRemembered {
		f.seen[path] = found
	}
	return found
}

func (f *follower) look(path string) place {
	dir, name := filepath.Split(path)
	if dir != "" && name != "" {
		parent := f.find(dir)
		if parent.target == "" {
			return place{}
		}
		path = filepath.Join(parent.target, name)
		if parent.missing && name != ".." {
			return place{path, true}
		}
	}
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return place{path, true}
	case err != nil:
		return place{} // A directory cannot be read.
	case info.Mode()&fs.ModeSymlink == 0 && runtime.GOOS != "windows": // There, any file may have another name.
		return place{target: path}
	}
	target, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) && f.dangling > 0 {
		f.dangling--
		return f.follow(linkedFrom(path))
	}
	return place{target: target}
}

// linkedFrom returns the path that a link holds, which it does not clean, or nothing.
func linkedFrom(link string) string {
	target, err := os.Readlink(link)
	if err != nil || filepath.IsAbs(target) {
		return target
	}
	return filepath.Dir(link) + "/" + target
}
