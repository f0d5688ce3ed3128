//go:build !unix

package hookconfig

import (
	"io/fs"
	"os"
)

// keepOwner leaves the file with the rights that its directory gives.
func keepOwner(*os.File, fs.FileInfo) error { return nil }
