//go:build unix

package main

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// outsideGroup keeps a process from the signals for its parent's group.
func outsideGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// awaitReaderGone returns true when the other end of a pipe or socket has closed, and
// false if it cannot tell.
func awaitReaderGone(out *os.File) bool {
	watched := []unix.PollFd{{Fd: int32(out.Fd())}}
	for {
		if _, err := unix.Poll(watched, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && watched[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
		}
	}
}
