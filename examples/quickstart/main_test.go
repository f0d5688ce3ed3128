package main

import (
	"errors"
	"os"
)

// The second run finds the store and the session of the first.
func Example() {
	here, dir := must(os.Getwd()), must(os.MkdirTemp("", "quickstart"))
	must(dir, os.Chdir(dir))
	main()
	main()
	must(dir, errors.Join(os.Chdir(here), os.RemoveAll(dir)))
	// Output:
	// in read-only mode, the edit is denied by policy:level
	// in auto-edit mode, the edit is allowed by policy:level
	// in read-only mode, the edit is denied by policy:level
	// in auto-edit mode, the edit is allowed by policy:level
}
