package policy_test

import (
	"fmt"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

func thousandRules(b *testing.B) *policy.Policy {
	shapes := []string{
		"effect: allow, commands: ['tool%[1]d *', 'go run ./cmd/tool%[1]d *']",
		"effect: allow, kinds: [edit], paths: ['service%d/**']",
		"effect: ask, commands: ['git task%d *']",
		"effect: deny, commands: ['tool%d * --force *']",
		"effect: deny, paths: ['**/private%[1]d/**', '**/*.key%[1]d']",
		"effect: ask, paths: ['**/token%d*']",
	}
	entries := []string{everyday}
	for i := 1; i < 1000; i++ {
		entries = append(entries, fmt.Sprintf("\n- {name: r%d, %s}", i, fmt.Sprintf(shapes[i%len(shapes)], i)))
	}
	return rules(b, entries...)
}

func BenchmarkJudge(b *testing.B) {
	p := thousandRules(b)
	for _, c := range []struct {
		name string
		call policy.Call
		want fsm.Verdict
	}{
		{"simple", shell("go vet ./..."), allow},
		{"pipeline", shell("cd service1 && git log --oneline -5 2>&1 | wc -l"), allow},
		{"script", shell("bash -lc 'git -C sub task998 origin'"), ask},
		{"variable", shell("cat $FILE"), none},
		{"edit", edit("/repo", "/repo/service997/main.go"), allow},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got := p.Judge(c.call).Verdict; got != c.want {
					b.Fatalf("got %q", got)
				}
			}
		})
	}
}

func BenchmarkRedact(b *testing.B) {
	redact := parse(b, policy.Starter()).Redactor()
	b.ReportAllocs()
	for b.Loop() {
		redact("title", "Run go test ./internal/highlight/... and read the right lines")
	}
}
