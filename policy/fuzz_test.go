package policy_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

func FuzzJudge(f *testing.F) {
	for _, command := range []string{
		"cd out && ls -l >a 2>&1 | wc", `bash -lc "git -C a push $X"`, "cat <<END\n$(ls `ls`) ${a:-b} $((1+2))\nEND", "time -o a ls # b \\\nls",
		`find . -exec env -S 'rm -rf' {} \;`, "for f in *; do case $f in a) [[ -v b ]];; esac; done", "if ls; then f() { a=(b) $'\\x41",
	} {
		f.Add(command, "/repo", "")
		f.Add(command, `C:\repo`, `..\out\a`)
	}
	guarded := rules(f, everyday, drafts, release, reckless, keys)
	unguarded := rules(f, everyday, drafts)
	f.Fuzz(func(t *testing.T, command, cwd, path string) {
		call := policy.Call{Kind: fsm.KindExecute, Command: command, Cwd: cwd, Paths: strings.Fields(path)}
		ruling, explanation := guarded.Judge(call), guarded.Explain(call)
		if !reflect.DeepEqual(ruling, explanation.Ruling) {
			t.Errorf("judged %v, but explained %v", ruling, explanation.Ruling)
		}
		agrees := func(p policy.Part) bool { return p.Verdict == ruling.Verdict }
		if !slices.ContainsFunc(explanation.Parts, agrees) {
			t.Errorf("no part accounts for %v", explanation)
		}
		if ruling.Verdict != allow {
			return
		}
		if len(slices.DeleteFunc(explanation.Parts, agrees)) > 0 {
			t.Error("it is allowed, though a part is not")
		}
		if unguarded.Judge(call).Verdict != allow {
			t.Error("it is allowed only if there are guards")
		}
		call.Command = "make\n" + command
		if guarded.Judge(call).Verdict == allow {
			t.Error("it gets the command before it allowed")
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, file := range []string{asYAML, asJSON, "rules:" + everyday + drafts + keys, "redact: [&a 'a+', *a]", "\xff\xfe{\x00}\x00",
		`rules: [{name: a, effect: ask, paths: ['{a,b/{c,[d-f]}}/**/\*'], tools: ['a*'], labels: {a: b}, approvals: 2}]`} {
		f.Add([]byte(file))
	}
	call := shell("cat a/b ../.env >out/c")
	f.Fuzz(func(t *testing.T, file []byte) {
		p, err := policy.Parse(file)
		if err != nil {
			if !errors.Is(err, fsm.ErrTooLarge) && (!errors.Is(err, fsm.ErrInvalid) || !strings.HasPrefix(err.Error(), "line ")) {
				t.Errorf("got %v", err)
			}
			return
		}
		again := parse(t, p.Text())
		if again.Text() != p.Text() || !reflect.DeepEqual(again.Explain(call), p.Explain(call)) {
			t.Error("its text is another policy")
		}
		if redact := p.Redactor(); redact != nil {
			redact("title", p.Text())
		}
	})
}
