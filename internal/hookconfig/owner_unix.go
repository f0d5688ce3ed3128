//go:build unix

package hookconfig

import (
	"io/fs"
	"os"
	"syscall"
)

func keepOwner(draft *os.File, original fs.FileInfo) error {
	now, err := draft.Stat()
	if err != nil {
		return err
	}
	is, was := now.Sys().(*syscall.Stat_t), original.Sys().(*syscall.Stat_t)
	if is.Uid == was.Uid && is.Gid == was.Gid {
		return nil
	}
	return draft.Chown(int(was.Uid), int(was.Gid))
}
