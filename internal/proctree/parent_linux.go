package proctree

import "syscall"

// dieWithParent ends the child even if this process is killed.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
