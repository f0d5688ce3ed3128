package codex

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestAddedAndDeletedFilesAreWrittenAsHunks(t *testing.T) {
	ask := changesAsk(gjson.Parse(`[
		{"path": "a", "kind": {"type": "update"}, "diff": "@@ -1 +1 @@\n-x\n+y\n"},
		{"path": "b", "kind": {"type": "add"}, "diff": "-one\n@@ two"},
		{"path": "c", "kind": {"type": "delete"}, "diff": "gone\n"}]`).Array())

	const want = "update a\n@@ -1 +1 @@\n-x\n+y\nadd b\n@@ -0,0 +1,2 @@\n+-one\n+@@ two\ndelete c\n@@ -1,1 +0,0 @@\n-gone\n"
	if got := gjson.GetBytes(ask.Content, "0.content.text").Str; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
