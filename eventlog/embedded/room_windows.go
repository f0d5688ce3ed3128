package embedded

import "golang.org/x/sys/windows"

// room returns how many bytes this process can add to a store.
func room(dir string) (free uint64, known bool) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return free, err == nil
}
