//go:build unix && !linux

package proctree

import "syscall"

// dieWithParent has no means here: the child sees its input end.
func dieWithParent(*syscall.SysProcAttr) {}
