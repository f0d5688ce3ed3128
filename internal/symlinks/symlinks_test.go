//go:build unix

package symlinks_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/turnstile/turnstile/internal/symlinks"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestWhereAPathLeads(t *testing.T) {
	root := testkit.Must(filepath.EvalSymlinks(t.TempDir()))
	testkit.OK(t, errors.Join(
		os.MkdirAll(root+"/deep/er", 0o700), os.WriteFile(root+"/file", nil, 0o600),
		os.Symlink("deep/er", root+"/link"), os.Symlink("nowhere", root+"/dangling"), os.Symlink("loop", root+"/loop"),
	))
	follow := symlinks.Follower()
	for path, want := range map[string]string{
		"/file": "/file", "/link": "/deep/er", "/link//": "/deep/er", "/link/new/newer": "/deep/er/new/newer",
		"/link/../x": "/deep/x", "/new/../link/x": "/deep/er/x", "/./deep/": "/deep",
		"/dangling": "", "/dangling/x": "", "/loop": "", "/file/x": "",
	} {
		if want != "" {
			want = root + want
		}
		testkit.Same(t, []string{path, follow(root + path), symlinks.Follow(root + path)}, []string{path, want, want})
	}
	testkit.Same(t, follow("/"), "/")
}
