//go:build !linux

package stdio

import "os"

func widen(*os.File) {}
