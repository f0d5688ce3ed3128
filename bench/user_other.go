//go:build !unix

package main

import "syscall"

// unprivileged runs PostgreSQL as the current user.
func unprivileged(string) (*syscall.SysProcAttr, error) { return nil, nil }
