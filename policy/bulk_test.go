package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

func TestPathsTooLongToHoldAreDeniedButNeverAllowed(t *testing.T) {
	p, err := policy.Parse([]byte(`rules: [{name: keys, effect: deny, paths: ["keys/**"]}, {name: all, effect: allow, kinds: [edit], paths: ["**"]}]`))
	if err != nil {
		t.Fatal(err)
	}
	many := slices.Repeat([]string{strings.Repeat("a", 200)}, 6000)
	for name, c := range map[string]struct {
		dir   string
		paths []string
		want  fsm.Verdict
	}{
		"few":                {"", many[:9], fsm.VerdictAllow},
		"many":               {"", many, fsm.VerdictNone},
		"one among many":     {"", append(slices.Clip(many), "keys/a"), fsm.VerdictDeny},
		"a long directory":   {strings.Repeat("a/", 3000), many[:1], fsm.VerdictNone},
		"a padded directory": {strings.Repeat("./", 3000) + "keys", many[:1], fsm.VerdictDeny},
	} {
		if got := p.Judge(policy.Call{Kind: fsm.KindEdit, Cwd: "/repo", Dir: c.dir, Paths: c.paths}); got.Verdict != c.want {
			t.Errorf("%s: the verdict is %q, want %q", name, got.Verdict, c.want)
		}
	}
}
