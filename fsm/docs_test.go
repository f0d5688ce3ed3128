package fsm

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	looplab "github.com/looplab/fsm"
)

var update = flag.Bool("update", false, "draw the diagrams in the docs again")

func readPage(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(page), "\r\n", "\n")
}

func TestTheDiagramsShowTheMachines(t *testing.T) {
	const path = "../docs/concepts.md"
	page := readPage(t, path)
	drawn := page
	for name, machine := range map[string]*looplab.FSM{"session": sessionMachine.live(), "permission": permissionMachine.live(), "restore": restoreMachine.live()} {
		diagram, err := looplab.VisualizeForMermaidWithGraphType(machine, looplab.StateDiagram)
		mark := fmt.Sprintf("<!-- generated from the %s machine -->\n```mermaid\n", name)
		if err != nil || !strings.Contains(page, mark) {
			t.Fatalf("no diagram of the %s machine (%v)", name, err)
		}
		drawn = regexp.MustCompile(regexp.QuoteMeta(mark)+"[^`]*").ReplaceAllLiteralString(drawn, mark+diagram)
	}
	switch {
	case drawn == page:
	case !*update:
		t.Fatal("the diagrams are stale; run go test ./fsm -run Diagrams -update")
	default:
		if err := os.WriteFile(path, []byte(drawn), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheDocsListEveryEventAndLimit(t *testing.T) {
	events, limits := readPage(t, "../docs/events.md"), readPage(t, "../docs/limits.md")
	for _, name := range EventTypes() {
		if !strings.Contains(events, "| `"+name+"` |") {
			t.Errorf("docs/events.md lacks %s", name)
		}
	}
	for _, match := range regexp.MustCompile(`(\w+) = `).FindAllStringSubmatch(readPage(t, "limits.go"), -1) {
		if !strings.Contains(limits, "`fsm."+match[1]+"`") {
			t.Errorf("docs/limits.md lacks %s", match[1])
		}
	}
}
