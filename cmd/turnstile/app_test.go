package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"go.uber.org/goleak"
)

// asProgram makes the test binary the program itself, for tests that need signals and pipes.
const asProgram = "TURNSTILE_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	goleak.VerifyTestMain(m)
}

// shell runs command lines in one environment.
type shell struct {
	t   *testing.T
	env map[string]string
}

func newShell(t *testing.T) shell {
	return shell{t, map[string]string{"TURNSTILE_DIR": filepath.Join(t.TempDir(), "store"), "TURNSTILE_ACTOR": "operator"}}
}

// outcome is how a command ended.
type outcome struct {
	t              *testing.T
	args           []string
	code           int
	stdout, stderr string
}

func (s shell) exec(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) (code int, stderr string) {
	var errs bytes.Buffer
	a := &app{stdin: stdin, stdout: stdout, stderr: &errs, getenv: func(name string) string { return s.env[name] }}
	return a.run(ctx, args), errs.String()
}

func (s shell) pipe(stdin string, args ...string) outcome {
	var stdout bytes.Buffer
	code, stderr := s.exec(s.t.Context(), strings.NewReader(stdin), &stdout, args...)
	return outcome{s.t, args, code, stdout.String(), stderr}
}

// ok runs a command that must succeed.
func (s shell) ok(args ...string) outcome {
	s.t.Helper()
	return s.pipe("", args...).exits(exitDone)
}

// fails runs a command that must exit with a code, and one line that has some text.
func (s shell) fails(code int, text string, args ...string) outcome {
	s.t.Helper()
	o := s.pipe("", args...).exits(code)
	if !strings.HasPrefix(o.stderr, "turnstile: ") || strings.Count(o.stderr, "\n") != 1 || !strings.Contains(o.stderr, text) {
		s.t.Errorf("%q: stderr is %q, want one line with %q", args, o.stderr, text)
	}
	return o
}

func (s shell) load(lines ...string) shell {
	s.t.Helper()
	s.pipe(strings.Join(lines, "\n"), "import", "-").exits(exitDone)
	return s
}

func (s shell) file(name, content string) string {
	path := filepath.Join(s.t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// host opens the store as a long-running program does, until the test ends.
func (s shell) host() *store {
	a := &app{stderr: io.Discard, getenv: func(name string) string { return s.env[name] }}
	a.store.register(pflag.NewFlagSet("", pflag.ContinueOnError))
	opened, err := sure(a.store.resolve(a.getenv)).open(s.t.Context(), a.logger())
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = opened.Close() })
	return opened
}

func (o outcome) exits(code int) outcome {
	o.t.Helper()
	if o.code != code {
		o.t.Fatalf("%q: exit %d, want %d\n%s%s", o.args, o.code, code, o.stdout, o.stderr)
	}
	return o
}

func (o outcome) prints(texts ...string) outcome {
	o.t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.stdout, text) {
			o.t.Errorf("%q: want %q in:\n%s", o.args, text, o.stdout)
		}
	}
	return o
}

func (o outcome) omits(texts ...string) outcome {
	o.t.Helper()
	for _, text := range texts {
		if strings.Contains(o.stdout+o.stderr, text) {
			o.t.Errorf("%q: want no %q in:\n%s%s", o.args, text, o.stdout, o.stderr)
		}
	}
	return o
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text)
	return quoted
}

func modeLine(session, mode string) string {
	return fmt.Sprintf(`{"type":"mode_update","taskId":%s,"currentModeId":%s,"availableModes":[{"id":"plan"},{"id":"auto_edit"},{"id":"yolo"}]}`,
		quote(session), quote(mode))
}

func askLine(session, title string) string {
	return fmt.Sprintf(`{"type":"permission_request","taskId":%s,"requestId":%s,"title":%[2]s,"kind":"bash","options":["allow","deny","allowOnce"]}`,
		quote(session), quote(title))
}
