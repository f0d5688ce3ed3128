package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/acp-go-sdk"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

func notes(t *testing.T, cwd string) string {
	notes, err := os.ReadFile(filepath.Join(cwd, "NOTES.md"))
	if !errors.Is(err, fs.ErrNotExist) {
		check(t, err)
	}
	return string(notes)
}

func TestAReportedRequestIsAnsweredFromAnotherHost(t *testing.T) {
	dir, cwd := t.TempDir(), t.TempDir()
	e := startEditor(t, dir, t.TempDir())
	id := e.newSession(cwd)
	other := elsewhere(t, dir, id)
	turn := e.prompt(id, "note")
	shown := next(t, e.dialogs)
	equal(t, "report", next(t, e.reports), fmt.Sprintf(`session=%s request=p1 title="Append to NOTES.md"`, id))

	check(t, other.Allow(t.Context(), "p1"))
	next(t, shown.withdrawn)
	check(t, next(t, turn))
	equal(t, "notes", notes(t, cwd), "note\n")
	equal(t, "status", e.quit(), 0)
	equal(t, "phase", must(other.State(t.Context()))(t).Phase, fsm.Detached)
}

func TestTheRuleDeniesWithoutADialogOrAReport(t *testing.T) {
	dir, cwd := t.TempDir(), filepath.Join(t.TempDir(), "vendor")
	check(t, os.Mkdir(cwd, 0o700))
	e := startEditor(t, dir, t.TempDir())
	id := e.newSession(cwd)
	check(t, next(t, e.prompt(id, "note")))
	resolution := must(elsewhere(t, dir, id).Await(t.Context(), "p1"))(t)
	equal(t, "outcome", resolution.Outcome, fsm.Denied)
	equal(t, "via", resolution.Via, fsm.ViaRule)
	equal(t, "dialogs", len(e.dialogs), 0)
	equal(t, "notes", notes(t, cwd), "")
}

func TestTheCeilingBindsTheEditorAndOtherHosts(t *testing.T) {
	dir, cwd := t.TempDir(), t.TempDir()
	e := startEditor(t, dir, t.TempDir())
	id := e.newSession(cwd)
	other := elsewhere(t, dir, id)
	_, err := e.agent.SetSessionMode(t.Context(), acp.SetSessionModeRequest{SessionId: id, ModeId: "code"})
	if err == nil || !strings.Contains(err.Error(), "ceiling") {
		t.Errorf("the editor's set gave %v", err)
	}
	if err := other.SetMode(t.Context(), "code"); !errors.Is(err, fsm.ErrAboveCeiling) {
		t.Errorf("the other host's set gave %v", err)
	}

	check(t, other.SetMode(t.Context(), "architect", turnstile.Wait(patience)))
	turn := e.prompt(id, "note")
	next(t, e.reports)
	next(t, e.dialogs).choose <- "code"
	check(t, next(t, turn))
	equal(t, "via", must(other.Await(t.Context(), "p1"))(t).Via, fsm.ViaCeiling)
	equal(t, "mode", must(other.State(t.Context()))(t).Mode, "architect")
	equal(t, "notes", notes(t, cwd), "")
}

func TestALoadAfterAKillRestoresTheSettings(t *testing.T) {
	dir, agentDir, cwd := t.TempDir(), t.TempDir(), t.TempDir()
	check(t, os.WriteFile(filepath.Join(cwd, "NOTES.md"), nil, 0o600))
	e := startEditor(t, dir, agentDir)
	id := e.newSession(cwd)
	other := elsewhere(t, dir, id)
	check(t, other.SetModel(t.Context(), "capitals", turnstile.Wait(patience)))
	e.prompt(id, "lost")
	next(t, e.dialogs)
	next(t, e.reports)
	check(t, e.process.Process.Kill())
	e.quit()

	// The agent comes back wider than it was, as real ones do, and would write unasked.
	agentsOwn := elsewhere(t, agentDir, id)
	check(t, agentsOwn.SetMode(t.Context(), "code"))
	check(t, agentsOwn.SetModel(t.Context(), "verbatim"))

	e = startEditor(t, dir, agentDir)
	must(e.agent.LoadSession(t.Context(), acp.LoadSessionRequest{SessionId: id, Cwd: cwd, McpServers: []acp.McpServer{}}))(t)
	turn := e.prompt(id, "note")
	next(t, e.reports)
	next(t, e.dialogs).choose <- "allow"
	check(t, next(t, turn))
	equal(t, "notes", notes(t, cwd), "NOTE\n")
	equal(t, "the agent's mode", must(agentsOwn.State(t.Context()))(t).Mode, "ask")
	equal(t, "open request", must(other.Await(t.Context(), "p1"))(t).Outcome, fsm.Abandoned)
}

func TestProtect(t *testing.T) {
	for _, c := range []struct {
		kind fsm.ToolKind
		path string
		want fsm.Verdict
	}{
		{fsm.KindEdit, "/repo/.git/config", fsm.VerdictDeny},
		{fsm.KindDelete, "Vendor", fsm.VerdictDeny},
		{fsm.KindEdit, "/repo/.gitignore", fsm.VerdictNone},
		{fsm.KindEdit, "/repo/vendor/../main.go", fsm.VerdictNone},
		{fsm.KindRead, "/repo/.git/config", fsm.VerdictNone},
	} {
		equal(t, c.path, protect(fsm.State{}, fsm.Ask{Kind: c.kind, Paths: []string{c.path}}), c.want)
	}
}
