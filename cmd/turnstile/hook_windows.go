package main

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// outsideGroup keeps a process from the signals for its parent's console.
func outsideGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}

// awaitReaderGone cannot tell on this system.
func awaitReaderGone(*os.File) bool { return false }
