//go:build !linux && !darwin && !freebsd && !windows

package embedded

func room(string) (free uint64, known bool) { return 0, false }
