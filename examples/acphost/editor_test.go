package main

import (
	"bufio"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/turnstile/turnstile/examples/internal/rig"
)

// agentProgram is examples/agent, built once for all tests.
var agentProgram string

func TestMain(m *testing.M) {
	if rig.IsProgram() {
		main()
	}
	dir, err := os.MkdirTemp("", "acphost")
	if err != nil {
		log.Fatal(err)
	}
	remove := func(status int) {
		_ = os.RemoveAll(dir) // It is only a temporary directory.
		os.Exit(status)
	}
	agentProgram = filepath.Join(dir, "agent.exe")
	if out, err := exec.Command("go", "build", "-o", agentProgram, "../agent").CombinedOutput(); err != nil {
		log.Printf("build the agent: %v\n%s", err, out)
		remove(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(remove))
}

// editor is on a host process with an agent process behind it.
type editor struct {
	*rig.Editor
	// reports are the requests that the host logs. A test must expect each one.
	reports chan string
}

func startEditor(t *testing.T, dir, agentDir string) *editor {
	reports := make(chan string, 16)
	logged, stderr := io.Pipe()
	go func() {
		defer close(reports)
		for lines := bufio.NewScanner(logged); lines.Scan(); {
			t.Log(lines.Text())
			if _, report, ok := strings.Cut(lines.Text(), `msg="waiting for an answer" `); ok {
				reports <- report
			}
		}
	}()
	t.Cleanup(func() {
		_ = stderr.Close()
		for report := range reports {
			t.Errorf("unexpected report: %s", report)
		}
	})
	return &editor{rig.Start(t, stderr, "-dir", dir, "--", agentProgram, "-dir", agentDir), reports}
}
