//go:build unix

package main

import "syscall"

// pause freezes the process, and returns how to thaw it.
func (p *process) pause() (resume func() error, err error) {
	return func() error { return p.cmd.Process.Signal(syscall.SIGCONT) }, p.cmd.Process.Signal(syscall.SIGSTOP)
}
