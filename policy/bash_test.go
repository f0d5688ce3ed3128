//go:build unix

package policy_test

import (
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/policy"
)

var (
	seed    = flag.Uint64("seed", 1, "the seed of the generated scripts")
	scripts = flag.Int("scripts", 600, "how many scripts each generator makes for each policy")
)

const stubRules = `
- {name: routine, effect: allow, commands: ['look *', 'tool *', 'exact one', 'echo *', 'printf *', 'test *', 'cd *']}
- {name: ship, effect: ask, commands: ['tool push *']}`

const stubSecrets = `
- {name: secrets, effect: deny, paths: ['**/secret']}`

// permitted says what stubRules mean, without the matcher.
func permitted(argv []string, secrets bool) bool {
	if secrets && slices.Contains(argv, "secret") {
		return false
	}
	switch argv[0] {
	case "look", "bash", "sh", "timeout", "nice", "nohup", "time":
		return true
	case "tool":
		return len(argv) < 2 || argv[1] != "push"
	}
	return slices.Equal(argv, []string{"exact", "one"})
}

func TestBashRunsOnlyWhatWasAllowed(t *testing.T) {
	for name, generate := range map[string]func(generator) string{"grammar": generator.script, "noise": generator.noise} {
		for _, secrets := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, secrets %t", name, secrets), func(t *testing.T) {
				p := rules(t, stubRules)
				if secrets {
					p = rules(t, stubRules, stubSecrets)
				}
				box := newSandbox(t)
				g := generator{rand.New(rand.NewPCG(*seed, 0))}
				allowed, ran := 0, 0
				for range *scripts {
					script := generate(g)
					if p.Judge(policy.Call{Command: script, Cwd: box.dir}).Verdict != allow {
						continue
					}
					allowed++
					for _, argv := range box.run(t, script) {
						ran++
						if !permitted(argv, secrets) {
							t.Errorf("seed %d: %q was allowed, and ran %q", *seed, script, argv)
						}
					}
					if files := box.files(t); !slices.Equal(files, box.original) {
						t.Fatalf("seed %d: %q was allowed, and left %q", *seed, script, files)
					}
				}
				t.Logf("%d of %d scripts were allowed, and ran %d programs", allowed, *scripts, ran)
				if allowed < *scripts/10 || allowed > *scripts*9/10 || ran < allowed/2 {
					t.Error("that is too one-sided to show anything")
				}
			})
		}
	}
}

// generator makes scripts that are harmless even if they run: their programs are stubs,
// their loops end, and their only path outside the scratch folder is /dev/null.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) script() string { return g.statement(g.IntN(3)) }

func (g generator) statement(depth int) string {
	if depth == 0 {
		return g.simple()
	}
	shape := g.pick(
		"@; @", "@ && @", "@ || @", "@ | @", "@\n@", "@ &\n@", "( @ )", "{ @; }", "if @; then @; else @; fi",
		"for f in push secret; do @; done", "until look; do @; done", "case a in a) @;; esac", "look $( @ )", `look "$( @ )"`,
		"look <( @ )", "look <<END\n$( @ )\nEND\n@", "look <<'END'\n@\nEND\n@", "look # a\n@", "look # a \\\n@", "cd sub; @",
		"look ${u:-$( @ )}", "for PATH in .; do @; done", "look() { evil; }; @", "bash -c %", "sh -ec %", "look %", "eval %", "nice sh -c %",
	)
	var script strings.Builder
	for _, r := range shape {
		switch r {
		case '@':
			script.WriteString(g.statement(depth - 1))
		case '%':
			script.WriteString("'" + strings.ReplaceAll(g.statement(depth-1), "'", `'\''`) + "'")
		default:
			script.WriteRune(r)
		}
	}
	return script.String()
}

func (g generator) simple() string {
	return g.sometimes("timeout 60 ", "nice -n 1 ", "nohup ", "time ", "command ", "env ", "exec ", "PATH=. ") +
		g.mostly([]string{"look", "look a", `l"oo"k`, `\look`, "tool", "tool run", "exact one", "echo"},
			"evil", "./look", "exact", "tool push", "$CMD", "lookalike", "printf -v PATH .; look", "test -v 'a[$(evil)]'") +
		g.sometimes(" a", " 'a; evil'", ` "\$(evil)"`, " $f", " $WORD", " p*", " s?cret", " {push,a}", ` $'pus\x68'`, " se'cret'", ` p\ush`,
			" `evil`", " $((CODE))", " ${!CODE}", " ${CODE@P}", " ${WORD:CODE}", " $((1+1))", ` "${u:-'$(evil)'}"`, " $u push") +
		g.sometimes(" >/dev/null", " 2>&1", " <push", " <<<a", " >out", " >>push", " >&out", " <>out", " &>/dev/null evil", " >$WORD", ` {a["CODE"]}<push`)
}

func (g generator) sometimes(choices ...string) string {
	if g.IntN(3) > 0 {
		return ""
	}
	return g.pick(choices...)
}

func (g generator) mostly(usual []string, others ...string) string {
	if g.IntN(8) > 0 {
		return g.pick(usual...)
	}
	return g.pick(others...)
}

// noise hides a command among characters on which the parser and bash might differ.
// It has no slash, so it cannot name anything outside the scratch folder.
func (g generator) noise() string {
	marks := []string{
		" ", " ", "\n", "\t", "\r", "\\", "\\\n", "'", `"`, "`", "#", "$", "$'", `$"`, "$(", "(", ")", "${u:-", "${u#", "{", "}", "[", "]",
		";", "&", "|", "<", ">", "<(", "<<", "-", "!", "=", "*", ",", "2", "END", "\nEND\n", "look", "evil", "$(evil)", ";evil;",
	}
	pair := strings.Split(g.pick("@", "'@'", `"@"`, "$'@'", "#@", "\\@", "`look @`", "$(look @)", `"$(look '@')"`, "${u:-@}", "$(look #@\n)",
		"<<END\n@\nEND", "<<'END'\n@\nEND", "<<-END\n@\n\tEND", "$(look <<'END'\n@\nEND\n)"), "@")
	pieces := []string{g.pick("look ", "tool "), pair[0], g.pick("evil", "push", "a", "secret"), pair[1], g.pick("", " evil", "\nlook")}
	for range 1 + g.IntN(4) {
		pieces = slices.Insert(pieces, 1+g.IntN(len(pieces)), g.pick(marks...))
	}
	return strings.Join(pieces, "")
}

// sandbox is a scratch folder, and a PATH of stubs that report on descriptor 3.
type sandbox struct {
	bash, bin, dir string
	original       []string
}

// report writes a line of words in one piece, so that those of a pipeline do not mix.
const report = "IFS='\037'; printf '%s\036' \"$*\" >&3"

func newSandbox(t *testing.T) *sandbox {
	t.Helper()
	box := &sandbox{bin: t.TempDir(), dir: t.TempDir()}
	var err error
	if box.bash, err = exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	for _, name := range []string{"look", "lookalike", "tool", "exact", "evil"} {
		writeStub(t, filepath.Join(box.bin, name), name, "")
	}
	for _, name := range []string{"bash", "sh", "timeout", "nice", "nohup", "time", "env"} {
		then := ""
		if program, err := exec.LookPath(name); err == nil {
			then = fmt.Sprintf(`shift; exec '%s' "$@"`, program)
		}
		writeStub(t, filepath.Join(box.bin, name), name, then)
	}
	for _, name := range []string{"look", "push", "secret", "sub/secret"} {
		writeStub(t, filepath.Join(box.dir, name), "impostor", "")
	}
	box.original = box.files(t)
	return box
}

func writeStub(t *testing.T, file, name, then string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	script := fmt.Sprintf("#!/bin/sh\nset -- %s \"$@\"\n%s\n%s\n", name, report, then)
	if err := os.WriteFile(file, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
}

// run returns the programs that a script ran, also in the background, or could not find.
func (box *sandbox) run(t *testing.T, script string) (commands [][]string) {
	t.Helper()
	reports, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reports.Close()
	cmd := exec.CommandContext(t.Context(), box.bash, "--norc", "-c", script)
	cmd.Dir = box.dir
	cmd.ExtraFiles = []*os.File{writer}
	cmd.Env = []string{
		"PATH=" + box.bin, "HOME=" + box.dir, "CMD=evil", "WORD=push", "CODE=a[$(evil)]",
		"BASH_FUNC_command_not_found_handle%%=() { " + report + "; }",
	}
	err = cmd.Start()
	writer.Close()
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(reports)
	_ = cmd.Wait() // A script may fail.
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\036' }) {
		commands = append(commands, strings.Split(line, "\037"))
	}
	return commands
}

// files lists the scratch folder, with sizes.
func (box *sandbox) files(t *testing.T) (files []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(box.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files = append(files, fmt.Sprint(name, " ", info.Size()))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
