package embedded_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	// tracedCall is the start of a system call: its thread, name, descriptor and file.
	tracedCall = regexp.MustCompile(`^(\d+) +(\w+)\((\d+)<([^>]*)>`)
	tracedEnd  = regexp.MustCompile(`^(\d+) +<\.\.\. \w+ resumed>`)
	storedID   = regexp.MustCompile(`\\"id\\":\\"(\w{26})\\"`)
	printedID  = regexp.MustCompile(`, "(\w{26}) \d+\\n"`)
)

// call is a traced system call. It began on one line of the trace, and returned on
// that or a later one.
type call struct {
	name, descriptor, file, text string
	began, returned              int
	failed                       bool
}

// A kill cannot show this, since the system keeps what was written but not synced.
func TestEachAcknowledgementFollowsTheSyncOfItsCommit(t *testing.T) {
	t.Parallel()
	if err := exec.Command("strace", "-o", os.DevNull, "true").Run(); err != nil {
		t.Skip("strace does not run:", err)
	}
	dir, trace := t.TempDir(), filepath.Join(t.TempDir(), "trace")
	cmd := exec.Command("strace", "-f", "-y", "-s", "1000", "-e", "trace=pwrite64,fsync,fdatasync,write", "-o", trace, os.Args[0], dir, "s")
	cmd.Env = roleEnv("write batches")
	out, err := cmd.Output()
	ok(t, err)

	written, syncs, acknowledged := map[string]*call{}, []*call{}, 0
	for _, c := range readTrace(t, trace) {
		inLog := strings.Contains(c.file, logDir+"/msgs/")
		switch {
		case inLog && c.name == "pwrite64":
			for _, id := range storedID.FindAllStringSubmatch(c.text, -1) {
				written[id[1]] = c
			}
		case inLog && strings.HasSuffix(c.name, "sync") && !c.failed:
			syncs = append(syncs, c)
		case c.name == "write" && c.descriptor == "1":
			id := printedID.FindStringSubmatch(c.text)[1]
			if !syncedBetween(syncs, written[id], c) {
				t.Fatalf("line %d of the trace acknowledges %s, which is not synced", c.began+1, id)
			}
			acknowledged++
		}
	}
	if lines := strings.Count(string(out), "\n"); acknowledged != lines {
		t.Fatalf("the trace has %d of %d acknowledgements", acknowledged, lines)
	}
}

func syncedBetween(syncs []*call, write, acknowledgement *call) bool {
	for _, sync := range syncs {
		if write != nil && sync.file == write.file && write.returned < sync.began && sync.returned < acknowledgement.began {
			return true
		}
	}
	return false
}

// readTrace returns the calls in the order in which they began.
func readTrace(t *testing.T, path string) (calls []*call) {
	t.Helper()
	data, err := os.ReadFile(path)
	ok(t, err)
	lines, latest := strings.Split(string(data), "\n"), map[string]*call{}
	for i, line := range lines {
		var c *call
		if m := tracedCall.FindStringSubmatch(line); m != nil {
			c = &call{name: m[2], descriptor: m[3], file: m[4], text: line, began: i, returned: len(lines)}
			calls, latest[m[1]] = append(calls, c), c
		} else if m := tracedEnd.FindStringSubmatch(line); m != nil {
			c = latest[m[1]]
		}
		if c != nil && !strings.HasSuffix(line, "<unfinished ...>") {
			c.returned, c.failed = i, strings.Contains(line, " = -1 ")
		}
	}
	return calls
}
