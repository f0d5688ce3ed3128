package main

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

// protect is an [fsm.Rule]. What it denies never reaches the editor. It judges
// the paths that a request names, so it is no sandbox: a shell command is left
// to a person.
func protect(_ fsm.State, ask fsm.Ask) fsm.Verdict {
	changes := ask.Kind == fsm.KindEdit || ask.Kind == fsm.KindDelete || ask.Kind == fsm.KindMove
	if changes && slices.ContainsFunc(ask.Paths, protected) {
		return fsm.VerdictDeny
	}
	return fsm.VerdictNone
}

// protected ignores case, as some file systems do.
func protected(path string) bool {
	parts := strings.Split(strings.ToLower(filepath.Clean(path)), string(filepath.Separator))
	return slices.Contains(parts, ".git") || slices.Contains(parts, "vendor")
}
