//go:build unix

package symlinks_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/internal/symlinks"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestWhereAPathLeads(t *testing.T) {
	root := testkit.Must(filepath.EvalSymlinks(t.TempDir()))
	testkit.OK(t, errors.Join(
		os.MkdirAll(root+"/deep/er", 0o700), os.WriteFile(root+"/file", nil, 0o600),
		os.Symlink("deep/er", root+"/link"), os.Symlink("nowhere", root+"/dangling"), os.Symlink("loop", root+"/loop"),
		os.Symlink(root+"/dangling/x", root+"/dangles-on"), os.Symlink("nowhere/../dangling-loop", root+"/dangling-loop"),
	))
	follow := symlinks.Follower()
	for path, want := range map[string]string{
		"/file": "/file", "/link": "/deep/er", "/link//": "/deep/er", "/link/new/newer": "/deep/er/new/newer",
		"/link/../x": "/deep/x", "/new/../link/x": "/deep/er/x", "/./deep/": "/deep",
		"/dangling": "/nowhere", "/dangling/x": "/nowhere/x", "/dangles-on": "/nowhere/x",
		"/loop": "", "/dangling-loop": "", "/file/x": "", strings.Repeat("/a", 300): "", "/new/" + strings.Repeat("a", 5000): "",
	} {
		if want != "" {
			want = root + want
		}
		testkit.Same(t, []string{path, follow(root + path)}, []string{path, want})
		if strings.HasPrefix(path, "/dangl") {
			want = ""
		}
		testkit.Same(t, []string{path, symlinks.Follow(root + path)}, []string{path, want})
	}
	testkit.Same(t, follow("/"), "/")
}
