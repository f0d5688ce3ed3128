//go:build unix

package history

import "golang.org/x/sys/unix"

// Now reads a clock that all processes of the machine share, and that never steps.
func Now() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for an unknown clock.
	return now.Nano()
}
