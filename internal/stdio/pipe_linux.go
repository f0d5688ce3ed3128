package stdio

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen lets a pipe hold as much as one read takes, if the system allows it.
func widen(pipe *os.File) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, readBufferBytes) // A narrow pipe is only slower.
	})
}
