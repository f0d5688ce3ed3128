// Command release builds the release archives of turnstile, with their checksums.
// Run it from the root of the module:
//
//	go run ./internal/tools/release [-version v1.0.0] [-out dist] [-only linux/amd64]
//
// The same commit and Go release give the same bytes.
package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

// release is one run of the tool.
type release struct {
	// root is the module, and out is where the archives go.
	root, out, version string
	platforms          []string
	build              func(ctx context.Context, r release, goos, goarch string) ([]byte, error)
}

func main() {
	r := release{root: ".", platforms: platforms, build: compile}
	flag.StringVar(&r.version, "version", "", "the version (default: git describe)")
	flag.StringVar(&r.out, "out", "dist", "the directory of the archives")
	flag.Func("only", "build just this `OS/ARCH`", func(platform string) error {
		r.platforms = []string{platform}
		if !slices.Contains(platforms, platform) {
			return fmt.Errorf("choose one of %s", strings.Join(platforms, ", "))
		}
		return nil
	})
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if r.version == "" {
		described, _ := exec.CommandContext(ctx, "git", "describe", "--tags", "--always", "--dirty").Output()
		r.version = cmp.Or(strings.TrimSpace(string(described)), "devel")
	}
	if err := r.run(ctx, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func (r release) run(ctx context.Context, progress io.Writer) error {
	if !regexp.MustCompile(`^[\w.+-]+$`).MatchString(r.version) {
		return fmt.Errorf("the version %q may hold only letters, digits and . _ + -", r.version)
	}
	documents, err := r.documents()
	if err != nil {
		return fmt.Errorf("%w; run this from the root of the module", err)
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, platform := range r.platforms {
		name, archive, err := r.pack(ctx, platform, documents)
		if err == nil {
			err = os.WriteFile(filepath.Join(r.out, name), archive, 0o644)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		_, _ = fmt.Fprintln(progress, filepath.Join(r.out, name))
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// documents returns what every archive holds beside the program.
func (r release) documents() ([]file, error) {
	names := []string{"LICENSE", "README.md"}
	pages, err := fs.Glob(os.DirFS(r.root), "docs/*.*")
	if err != nil {
		return nil, err
	}
	var files []file
	for _, name := range append(names, pages...) {
		data, err := os.ReadFile(filepath.Join(r.root, name))
		if err != nil {
			return nil, err
		}
		files = append(files, file{name, 0o644, data})
	}
	return files, nil
}

func (r release) pack(ctx context.Context, platform string, documents []file) (name string, archive []byte, err error) {
	goos, goarch, _ := strings.Cut(platform, "/")
	binary, err := r.build(ctx, r, goos, goarch)
	if err != nil {
		return "", nil, err
	}
	program, extension, write := "turnstile", ".tar.gz", writeTarGz
	if goos == "windows" {
		program, extension, write = "turnstile.exe", ".zip", writeZip
	}
	folder := strings.Join([]string{"turnstile", r.version, goos, goarch}, "_")
	var packed bytes.Buffer
	err = write(&packed, folder, append([]file{{program, 0o755, binary}}, documents...))
	return folder + extension, packed.Bytes(), err
}

func compile(ctx context.Context, r release, goos, goarch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "turnstile-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "turnstile")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -w -X main.release="+r.version, "-o", binary, "./cmd/turnstile")
	build.Dir, build.Env = r.root, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("go build: %w\n%s", err, output)
	}
	return os.ReadFile(binary)
}
