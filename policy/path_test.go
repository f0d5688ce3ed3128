package policy_test

import (
	"path"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

func edit(cwd string, paths ...string) policy.Call {
	return policy.Call{Kind: fsm.KindEdit, Tool: "Write", Paths: paths, Cwd: cwd}
}

func pathRule(effect fsm.Verdict, pattern string) string {
	return "\n- {name: " + string(effect) + ", effect: " + string(effect) + ", kinds: [edit], paths: ['" + pattern + "']}"
}

func TestPathPatterns(t *testing.T) {
	const both, guardOnly, neither = "both", "guard only", "neither"
	for _, c := range []struct{ pattern, cwd, path, matches string }{
		{"src/**", "/repo", "/repo/src/a/b.go", both},
		{"src/**", "/repo/", "src", both},
		{"./src/*", "/repo", "./lib/..//src/a", both},
		{"src/*", "/repo", "src/a/b", neither},
		{"src/**", "/repo", "src/../a", neither},
		{"src/**", "/repo", "/repo2/src/a", neither},
		{"*/**", "/repo", "../etc/a", neither},
		{"../lib/**", "/work/repo", "/work/lib/a", both},
		{"/tmp/**", "/repo", "../tmp/a", both},
		{"**/*.go", "/repo", "/elsewhere/a.go", both},
		{"*.tar.g[z.]", "/repo", "a.tar.gz", both},
		{"*.PEM", "/repo", "a.b.pem", guardOnly},
		{"**/a/**/b", "/", "a/a/x/b", both},
		{"{src,docs/{api,cli}}/?.[a-m]d", "/repo", "docs/cli/a.md", both},
		{`a\*[{,]`, "/repo", "a*,", both},

		{"src/**", "/repo", "src/.git/config", guardOnly},
		{"src/*", "/repo", "src/.a", guardOnly},
		{"[.]a", "/repo", ".a", guardOnly},
		{"{.a,*}", "/repo", ".b", guardOnly},
		{"{.a,*}", "/repo", ".a", both},
		{"**/.github/**", "/repo", ".github/ci.yml", both},
		{"**/.github/**", "/repo", ".github/.a", guardOnly},
		{"src/**", "/home/.work/repo", "src/a", both},
		{"**/a", "/home/.work/repo", "a", guardOnly},
		{"src/**", "/repo", "SRC/a", guardOnly},

		{"src/**", "/r[e]p*/{a,b}", "/r[e]p*/{a,b}/src/a", both},
		{"src/**", "/r[e]p*", "/repo/src/a", neither},
		{"src/**", "", "src/a", guardOnly},
		{"/src/**", "", "/src/a", both},
		{"**/a", "/repo", "~/a", guardOnly},
		{"**", "/repo", "a\x00", guardOnly},
		{"src/**", "/repo", `src\a`, neither},

		{"src/**", `C:\repo`, `c:\repo\src\a`, both},
		{"src/**", `C:\repo`, `\\?\C:\repo\src\a`, both},
		{"src/**", `C:\repo`, `src\..\..\a`, neither},
		{"src/**", `C:\repo`, `D:\repo\src\a`, neither},
		{"src/**", `C:\repo`, `C:\Repo\src\a`, guardOnly},
		{"src/**", `C:\repo`, `src\GIT~1\config`, guardOnly},
		{"src/**", `\\host\share`, `\\host\share\src\a`, both},
		{"c:/temp/**", `C:\repo`, `C:\temp\a`, both},
		{"**/.env", "", `C:\repo\.env`, both},

		{strings.Repeat("**/a*a*a*/", 25) + "b?", "/", strings.Repeat("aaaaaaaa/", 400) + "b", neither},
	} {
		allowed := rules(t, pathRule(allow, c.pattern)).Judge(edit(c.cwd, c.path)).Verdict == allow
		denied := rules(t, pathRule(deny, c.pattern)).Judge(edit(c.cwd, c.path)).Verdict == deny
		if allowed != (c.matches == both) || denied != (c.matches != neither) {
			t.Errorf("%q on %q in %q: allowed %t and denied %t, want %s", c.pattern, c.path, c.cwd, allowed, denied, c.matches)
		}
	}
}

func TestAnAllowNeedsEveryPathAndAGuardOne(t *testing.T) {
	p := rules(t, drafts, keys)
	expect(t, p, allow, edit("/repo", "out/a", "out/b"))
	expect(t, p, none, edit("/repo"), edit("/repo", ""), edit("/repo", "out/a", "b"),
		policy.Call{Kind: fsm.KindDelete, Cwd: "/repo", Paths: []string{"out/a"}})
	expect(t, p, deny, edit("/repo", "out/a", "vault/b"))
}

func TestARequestsPathsDoNotAllowItsCommand(t *testing.T) {
	call := shell("rm a")
	call.Paths = []string{"out/a"}
	expect(t, rules(t, "\n- {name: out, effect: allow, kinds: [execute], paths: ['out/**']}"), none, call)
}

func TestPathsStartFromTheCallsDirectory(t *testing.T) {
	in := func(dir string, call policy.Call) policy.Call {
		call.Dir = dir
		return call
	}
	p := rules(t, everyday, drafts, keys)
	expect(t, p, allow, in("out", shell("ls >a")), in("/repo/out", edit("/repo", "a")), in("sub", shell("cat vault/a")))
	expect(t, p, none, in("/tmp", shell("ls >out/a")), in("~", shell("cat a")))
	expect(t, p, deny, in("vault", shell("cat a")), in("/etc", edit("/repo", "shadow")))
}

func TestSymbolicLinks(t *testing.T) {
	links := map[string]string{
		"/repo": "/disk/repo", "/disk/repo/out/away": "/etc/deep", "/disk/repo/out/key": "/disk/repo/vault/key",
		"/disk/repo/out/hook": "/disk/repo/out/.git/hook", "/disk/repo/into": "/disk/repo/out", "/disk/repo/out/broken": "",
	}
	follow := func(file string) string {
		at := "/"
		for part := range strings.SplitSeq(file, "/") {
			at = path.Join(at, part)
			if target, ok := links[at]; ok {
				at = target
			}
			if at == "" {
				break
			}
		}
		return at
	}
	p := rules(t, everyday, drafts, keys)
	for want, calls := range map[fsm.Verdict][]policy.Call{
		allow: {edit("/repo", "out/a"), edit("/repo", "/disk/repo/out/a"), shell("ls >out/a"), shell("cd sub/.. && ls >out/a")},
		none: {edit("/repo", "out/away/a"), edit("/repo", "out/away/../a"), edit("/repo", "out/hook"), edit("/repo", "into/a"),
			edit("/repo", "out/broken"), shell("ls >out/away/a"), shell("cd out/away/.. && ls >a")},
		deny: {edit("/repo", "out/key"), edit("/repo", "/disk/repo/vault/a"), shell("cat out/key"), shell("cat out/away/../shadow")},
	} {
		for _, call := range calls {
			call.FollowSymlinks = follow
			expect(t, p, want, call)
		}
	}
}
