package hookconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Read returns a settings file, or nothing if there is none yet.
func Read(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	}
	return os.ReadFile(path)
}

// Write replaces a settings file at once, or creates it. It keeps the file's permissions
// and owner, and a symbolic link to it stays one.
func Write(path string, settings []byte) error {
	path, err := target(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".turnstile-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if info, absent := os.Stat(path); absent == nil {
		err = errors.Join(keepOwner(draft, info), draft.Chmod(info.Mode().Perm()))
	}
	_, written := draft.Write(settings)
	if err := errors.Join(err, written, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// target follows symbolic links, even to a file that does not exist yet.
func target(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		if info, _ := os.Lstat(path); info == nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, nil
		}
		next, err := os.Readlink(path)
		if err != nil {
			return "", err
		}
		dir, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", err
		}
		if path = next; !filepath.IsAbs(next) {
			path = filepath.Join(dir, next)
		}
	}
	return "", fmt.Errorf("%s is one of a loop of symbolic links", path)
}
