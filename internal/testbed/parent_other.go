//go:build !linux

package testbed

import "syscall"

// Only Linux can tie a child to its parent. Elsewhere, a parent that is killed leaves its servers running.
func dieWithParent(*syscall.SysProcAttr) {}
