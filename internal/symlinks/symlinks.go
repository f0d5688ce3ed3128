// Package symlinks says where paths lead on this machine.
package symlinks

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Follow returns where a path leads on this machine, or nothing if that cannot
// be told. A file that does not exist yet lies where its directory leads.
func Follow(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return "" // A symlink that dangles or loops, or a directory that cannot be read.
	}
	dir, name := filepath.Split(strings.TrimRight(filepath.ToSlash(path), "/"))
	if dir == "" || name == "" {
		return path
	}
	dir = Follow(dir)
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}
