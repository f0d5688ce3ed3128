package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/internal/docstest"
	"github.com/turnstile/turnstile/internal/testkit"
)

// readme hands out the README's commands in their order, so that none goes untried.
type readme struct {
	t        *testing.T
	page     docstest.Page
	commands [][]string
}

func openReadme(t *testing.T) *readme {
	pages := docstest.Pages(t, "../..")
	page := pages[slices.IndexFunc(pages, func(p docstest.Page) bool { return strings.HasSuffix(p.Path, "README.md") })]
	return &readme{t: t, page: page, commands: commandsIn(page)}
}

// next returns the arguments of the next command, with pairs of old and new text replaced.
func (r *readme) next(name string, replacements ...string) []string {
	r.t.Helper()
	if len(r.commands) == 0 || r.commands[0][0] != name {
		r.t.Fatalf("want %s next, and the README has %q", name, r.commands)
	}
	args := r.commands[0]
	r.commands = r.commands[1:]
	replacer := strings.NewReplacer(replacements...)
	for i := range args {
		args[i] = replacer.Replace(args[i])
	}
	return args
}

// find returns what the one group of a pattern matches.
func (r *readme) find(pattern string) string {
	r.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(r.page.Text)
	if match == nil {
		r.t.Fatalf("the README has nothing like %s", pattern)
	}
	return match[1]
}

func TestTheReadmeLeadsToASecondPersonsApprovalInTheAudit(t *testing.T) {
	t.Parallel()
	const (
		token = "the-reviewers-token"
		call  = `{"session_id": "SESSION", "hook_event_name": "PreToolUse", "permission_mode": "default",
			"tool_name": "Bash", "tool_input": {"command": "git push --dry-run"}}`
	)
	r, sh := openReadme(t), newShell(t)
	sh.env["HOME"], sh.env["USERPROFILE"], sh.env[webhookSecretVariable] = t.TempDir(), t.TempDir(), "whsec_a2V5"
	policy := sh.file("policy.yaml", r.find(`(?s)<<'EOF'\n(.*?)EOF`))
	tokens := sh.file("tokens.txt", r.find(`echo "(.*)\$\(openssl`)+token)
	receiver, posts := listening(t)

	sh.ok(r.next("demo")...)
	sh.ok(r.next("policy", "policy.yaml", policy)...)
	site := sh.serving(r.next("serve", "tokens.txt", tokens, "http://127.0.0.1:9000", receiver)...)
	sh.ok(r.next("hook")...).prints("added the hook")
	r.next("proxy") // It needs Claude Code.

	hooked := make(chan outcome, 1)
	go func() { hooked <- sh.pipe(call, "hook", "claude") }()
	shown := strings.ReplaceAll(r.page.Blocks("json")[0].Code, "http://127.0.0.1:7420", site.printed["Listening"])
	hasFields(t, <-posts, shown)
	sh.fails(exitRefused, "needs somebody else", "allow", "SESSION", "p1")
	site.call(token, "POST /v1/sessions/SESSION/permissions/p1/allow", "", http.StatusOK)
	(<-hooked).prints(`"allow"`)

	command, table, _ := strings.Cut(r.page.Blocks("console")[0].Code, "\n")
	audit, times := sh.ok(strings.Fields(command)[2:]...), regexp.MustCompile(`(?m)^\d\S+`)
	testkit.Same(t, times.ReplaceAllString(audit.stdout, ""), times.ReplaceAllString(table, ""))

	sh.ok(r.next("hook")...).prints("removed the hook")
	sh.pipe(r.find(`echo '(.*)' \| turnstile policy`), r.next("policy")...).exits(exitDone)
	if len(r.commands) > 0 {
		t.Errorf("not run: %q", r.commands)
	}
}

// hasFields checks that the body of a post has each field of a shortened one.
func hasFields(t *testing.T, post, shortened string) {
	t.Helper()
	var got, want map[string]any
	testkit.OK(t, json.Unmarshal([]byte(post[strings.Index(post, "{"):]), &got))
	testkit.OK(t, json.Unmarshal([]byte(shortened), &want))
	maps.DeleteFunc(got, func(key string, _ any) bool { return want[key] == nil })
	testkit.Same(t, got, want)
}
