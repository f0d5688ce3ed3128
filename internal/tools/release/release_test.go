package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/turnstile/turnstile/internal/testkit"
)

// fixture is a release of a tiny module, whose programs are their platforms' names.
func fixture(t *testing.T) release {
	root := t.TempDir()
	module := fstest.MapFS{"LICENSE": {Data: []byte("terms")}, "README.md": {Data: []byte("start")}, "docs/cli.md": {Data: []byte("flags")}}
	if err := os.CopyFS(root, module); err != nil {
		t.Fatal(err)
	}
	return release{
		root: root, out: filepath.Join(root, "dist"), version: "v1.2.3", platforms: platforms,
		build: func(_ context.Context, _ release, goos, goarch string) ([]byte, error) {
			return []byte(goos + goarch), nil
		},
	}
}

func members(name string, data []byte) map[string]string {
	found := map[string]string{}
	add := func(name string, mode fs.FileMode, r io.Reader) {
		found[name] = fmt.Sprintf("%o %s", mode, testkit.Must(io.ReadAll(r)))
	}
	if strings.HasSuffix(name, ".zip") {
		for _, f := range testkit.Must(zip.NewReader(bytes.NewReader(data), int64(len(data)))).File {
			add(f.Name, f.Mode(), testkit.Must(f.Open()))
		}
		return found
	}
	archive := tar.NewReader(testkit.Must(gzip.NewReader(bytes.NewReader(data))))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return found
		}
		add(testkit.Must(header, err).Name, header.FileInfo().Mode(), archive)
	}
}

func TestEachPlatformGetsAnArchiveAndAChecksum(t *testing.T) {
	r := fixture(t)
	if err := r.run(t.Context(), io.Discard); err != nil {
		t.Fatal(err)
	}
	var sums string
	for _, platform := range platforms {
		goos, goarch, _ := strings.Cut(platform, "/")
		folder := "turnstile_v1.2.3_" + goos + "_" + goarch
		name, program := folder+".tar.gz", "/turnstile"
		if goos == "windows" {
			name, program = folder+".zip", "/turnstile.exe"
		}
		data := testkit.Must(os.ReadFile(filepath.Join(r.out, name)))
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256(data), name)
		want := map[string]string{
			folder + program: "755 " + goos + goarch, folder + "/LICENSE": "644 terms",
			folder + "/README.md": "644 start", folder + "/docs/cli.md": "644 flags",
		}
		if diff := cmp.Diff(want, members(name, data)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
	if diff := cmp.Diff(sums, string(testkit.Must(os.ReadFile(filepath.Join(r.out, "SHA256SUMS"))))); diff != "" {
		t.Error(diff)
	}
}

func TestAVersionCannotLeaveItsFileName(t *testing.T) {
	r := fixture(t)
	r.version = "../v1 -X"
	if err := r.run(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), "version") {
		t.Fatalf("got %v", err)
	}
}

func TestAFailedBuildNamesItsPlatform(t *testing.T) {
	r := fixture(t)
	r.build = func(context.Context, release, string, string) ([]byte, error) { return nil, errors.New("no compiler") }
	if err := r.run(t.Context(), io.Discard); err == nil || err.Error() != "linux/amd64: no compiler" {
		t.Fatalf("got %v", err)
	}
}
