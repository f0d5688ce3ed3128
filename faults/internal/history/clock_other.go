//go:build !unix

package history

import "time"

// Now reads a clock that all processes of the machine share.
func Now() int64 { return time.Now().UnixNano() }
