//go:build !linux

package embedded

// memoryFolder is never made, since only Linux has a memory file system in a known place.
type memoryFolder struct{}

func newMemoryFolder() *memoryFolder { return nil }
func removeOrphanedFolders()         {}

func (*memoryFolder) target() string { return "" }
func (*memoryFolder) usable() bool   { return false }
func (*memoryFolder) remove() error  { return nil }
