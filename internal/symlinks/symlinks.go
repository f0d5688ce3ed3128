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

// Follow returns where a path leads on this machine, or nothing if that cannot
// be told. A file that does not exist yet lies where its directory leads.
func Follow(path string) string { return Follower()(path) }

// Follower returns a [Follow] for the paths of one call, which looks at each directory
// that they share only once.
func Follower() func(path string) string {
	seen := make(places, 16)
	return func(path string) string { return seen.find(filepath.ToSlash(path)).target }
}

type place struct {
	target  string
	missing bool
}

type places map[string]place

func (seen places) find(path string) place {
	if trimmed := strings.TrimRight(path, "/"); trimmed != filepath.ToSlash(filepath.VolumeName(path)) {
		path = trimmed
	}
	found, ok := seen[path]
	if !ok {
		found = seen.look(path)
		seen[path] = found
	}
	return found
}

func (seen places) look(path string) place {
	dir, name := filepath.Split(path)
	if dir != "" && name != "" {
		parent := seen.find(dir)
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
	target, _ := filepath.EvalSymlinks(path) // It is empty for a link that dangles or loops.
	return place{target: target}
}
