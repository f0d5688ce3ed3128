package logtest_test

import (
	"fmt"

	"github.com/turnstile/turnstile/eventlog/logtest"
)

func ExampleCommit() {
	commit := logtest.Commit("sess_1", 5, 2)
	last := commit.Event(1)
	fmt.Println(last.Session, last.Version, last.Last)
	// Output: sess_1 6 true
}
