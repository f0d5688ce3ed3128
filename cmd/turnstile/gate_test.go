package main

import (
	"path/filepath"
	"testing"
)

func TestTheGateDeniesWithoutItsProxyAndExitsZero(t *testing.T) {
	newShell(t).pipe(`{"hook_event_name":"PreToolUse"}`, "gate", filepath.Join(t.TempDir(), "gone")).
		exits(0).prints(`"permissionDecision":"deny"`, "cannot be reached")
}
