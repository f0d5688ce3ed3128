//go:build linux || darwin || freebsd

package embedded

import (
	"math"
	"os"
	"syscall"
)

// room returns how many bytes this process can add to a store.
func room(dir string) (free uint64, known bool) {
	var disk syscall.Statfs_t
	// Some virtual file systems report no size at all.
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return 0, false
	}
	blocks := uint64(max(disk.Bavail, 0)) //nolint:unconvert // The types differ between systems.
	if os.Geteuid() == 0 {
		blocks = disk.Bfree
	}
	return min(blocks*uint64(disk.Bsize), roomInFiles(dir)), true
}

// roomInFiles returns how far the blocks that are being written may grow under the
// process's limit on the size of a file.
func roomInFiles(dir string) uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit) != nil || limit.Cur >= math.MaxInt32 {
		return math.MaxUint64
	}
	files, largest := inspection{dir: dir}, int64(0)
	streams, _ := files.streams() // What cannot be listed leaves only the limit itself.
	for _, stream := range streams {
		if blocks, _ := files.blocks(stream); len(blocks) > 0 {
			largest = max(largest, blocks[len(blocks)-1].Size)
		}
	}
	return uint64(max(int64(limit.Cur)-largest, 0))
}
