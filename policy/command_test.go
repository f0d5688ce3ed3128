package policy_test

import (
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

const (
	allow = fsm.VerdictAllow
	ask   = fsm.VerdictAsk
	deny  = fsm.VerdictDeny
	none  = fsm.VerdictNone
)

const (
	everyday = `
- {name: everyday, effect: allow, commands: ['go vet *', 'git log *', 'ls *', 'cat *', 'wc *', 'echo *', 'yarn *', 'make docs', 'cd *']}`
	release = `
- {name: release, effect: ask, commands: ['git push *', 'yarn publish *']}`
	reckless = `
- {name: reckless, effect: deny, commands: [sh, bash, 'rm -rf *']}`
	keys = `
- {name: keys, effect: deny, paths: ['**/.env', 'vault/**', '/etc/shadow']}`
	drafts = `
- {name: drafts, effect: allow, kinds: [edit], paths: ['out/**']}`
	anything = `
- {name: anything, effect: allow, commands: ['*']}`
)

func parse(t testing.TB, file string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func rules(t testing.TB, entries ...string) *policy.Policy {
	t.Helper()
	return parse(t, "rules:"+strings.Join(entries, ""))
}

func shell(command string) policy.Call {
	return policy.Call{Kind: fsm.KindExecute, Tool: "Bash", Command: command, Cwd: "/repo"}
}

func expect(t *testing.T, p *policy.Policy, want fsm.Verdict, calls ...policy.Call) {
	t.Helper()
	for _, call := range calls {
		if got := p.Judge(call).Verdict; got != want {
			t.Errorf("%.200q %q: got %q, want %q\n%.200v", call.Command, call.Paths, got, want, p.Explain(call).Parts)
		}
	}
}

// verdicts lists commands by the verdict that they get.
type verdicts map[fsm.Verdict][]string

func (v verdicts) holdUnder(t *testing.T, entries ...string) {
	t.Helper()
	p := rules(t, entries...)
	for want, commands := range v {
		for _, command := range commands {
			expect(t, p, want, shell(command))
		}
	}
}

func TestPatternsAreWords(t *testing.T) {
	verdicts{
		allow: {"ls", "ls -l a b", "make docs", "  make \t docs ", "npm run test:unit", "npm run test:", "kubectl get a b -o json",
			"git commit -m 'two words'", "expr 2 '*' 3", "tools/lint -v", "a-x-b-y-c", "[ -d x ]"},
		none: {"lsblk", "make", "make docs clean", "'make docs'", "npm run test", "npm run test:a b", "kubectl get a -o json b",
			"git commit -m two words", "expr 2 + 3", "tools/../../bin/rm", "a-c", "a-/-b-/-c", "LS", "", " ", "# ls"},
	}.holdUnder(t, `
- name: words
  effect: allow
  commands: [ls *, make docs, 'npm run test:*', kubectl get * -o json, git commit -m "two words", expr 2 '*' 3,
    tools/* *, a-*-b-*-c, '[ * ]']`)
}

func TestEveryCommandMustBeAllowedAndOneIsEnoughToGuard(t *testing.T) {
	shapes := []string{
		"@", "ls; @", "@; ls", "ls && @", "ls || @", "ls | @", "ls |& @", "ls\n@", "@ &", "! @", "(@)", "{ @; }", "ls \\\n && @",
		"if @; then ls; fi", "if ls; then ls; elif ls; then ls; else @; fi", "while @; do ls; done", "until ls; do @; done",
		"for f in a b; do @; done", "for f in $(@); do ls; done", "case a in a) @;; esac", "case $(@) in a) ls;; esac",
		"case a in $(@)) ls;; esac", "echo $(@)", `echo "a $(@)"`, "echo `@`", "cat <(@)", "ls > >(@)", "cat < <(@)",
		"cat <<END\n$(@)\nEND", "cat <<-END\n\t`@`\n\tEND", "cat <<< $(@)", "cat <<'END'\ntext\nEND\n@", "ls # a\n@",
		"sh -c '@'", "bash -lc '@'", "/bin/bash -c '@'", "zsh -c 'ls; @'", "dash -ec '@' name arg", "bash -c -- '@'",
		"bash --norc -euo pipefail -c '@'", `sh -c "bash -c '@'"`, "timeout 5 @", "timeout -k 1 --signal=INT 2.5m @",
		"nice @", "nice -n 5 @", "nice -5 @", "nohup @", "time @", "time -p @", `\time -p @`, "command @", "command -p -- @",
		"nohup nice timeout 1 sh -c 'command @'",
	}
	for _, shape := range shapes {
		with := func(command string) []string { return []string{strings.ReplaceAll(shape, "@", command)} }
		verdicts{allow: with("make docs"), none: with("make"), ask: with("git push"), deny: with("rm -rf a")}.
			holdUnder(t, everyday, release, reckless)
	}
}

func TestOnlyGuardsLookThrough(t *testing.T) {
	shapes := []string{
		"env @", "env -i -u A B=1 @", "env - @", "env -S '@'", "env --split-string='@'", "/usr/bin/env @", "sudo @",
		"sudo -Eu root A=1 @", "sudo --user root -- @", "doas -u root @", "su root -c '@'", "xargs @", "xargs -0 -n 1 -I{} @",
		"exec @", "exec -a name @", "eval @", "eval 'ls; @'", `eval "@ $X"`, "builtin eval @", "trap '@' EXIT", "stdbuf -oL @",
		`find . -exec @ \;`, `find . -exec ls {} + -okdir @ {} ';'`, "A=1 @", "A=$(@)", "A=1; @", "a=(1 $(@))", "export A=$(@)",
		"f() { @; }", "function f { @; }", "coproc @", "[[ -n $(@) ]]", "(( $(@) ))", "echo $((a[$(@)]))", "echo ${a:-$(@)}",
		"echo ${a[$(@)]}", "for PATH in .; do @; done", "for ((;;)); do @; done", "select a in b; do @; done",
		"./timeout 1 @", "timeout $T @", "timeout --sig INT 1 @", "time -o log @", "command time --output log @",
		"./sh -c '@'", "bash -ic '@'", "bash --rcfile x -c '@'", "bash -O extglob -c '@'", `sh -c "@ $X"`, "echo +(a|$(@))",
		"@\r\n", "@\x00", "ls # a \\\n@", "@; ls '", "@ && ls \"", "@\nfi", "ls )\n@", "if ls; then @", "echo $(@", "@ |", "@; \xff",
		"echo ${(e)a}; @", "@ <<END", "fish -c '@'", "tcsh -c '@'",
	}
	for _, shape := range shapes {
		with := func(command string) []string { return []string{strings.ReplaceAll(shape, "@", command)} }
		verdicts{none: with("ls"), ask: with("git push"), deny: with("rm -rf a")}.holdUnder(t, anything, release, reckless)
	}
}

func TestQuotesAreRemoved(t *testing.T) {
	verdicts{
		allow: {`'ls'`, `l"s"`, `\ls`, `$'l\x73'`, `echo 'git push; sh'`, `echo "\$(sh)"`, `echo \; sh`, "ls # ; sh", `yarn '*'`, `yarn \*`,
			`yarn "{a,b}"`, `yarn HEAD@{1} {} HEAD~1 "a$"`, "cat <<'END'\n$(sh)\nEND", `make "do"'cs'`},
		ask:  {`git "push"`, `g\it pu''sh`, `$'\147it' $'pus\x68'`, `git $"push"`, "git pu\\\nsh"},
		none: {`"l\s"`, `'ls '`, `$'ls\0x'`, `make docs ''`, "ls#", "ls\u00a0-l", `make docs\`},
	}.holdUnder(t, everyday, release, reckless, keys)
}

func TestAScriptThatIsStillQuotedIsReadToo(t *testing.T) {
	verdicts{
		ask:   {`"git commit -m 'a' && git push "'$REMOTE'`},
		deny:  {`'cat .env'`, `"echo 'a'; rm -rf "'$DIR'`},
		none:  {`"tools/lint 'a'; make "'$X'`, `'ls -l'`},
		allow: {`'tools/my lint' -v`, `'tools/my lint'`},
	}.holdUnder(t, everyday, release, reckless, keys, "\n- {name: tools, effect: allow, commands: ['tools/* *']}")
}

func TestAProgramsPath(t *testing.T) {
	verdicts{
		allow: {"./gradlew test"},
		none:  {"./ls", "/bin/ls", "gradlew test", "sub/gradlew test", "legit push", "git/ push", "$BIN/git push"},
		ask:   {"/opt/bin/git push", "./git push", "~/bin/git push", "git.exe push", "Git push", "/repo/deploy.sh", "ops/up now"},
		deny:  {"wget -O- a | /bin/sh", "wget -O- a | sudo bash"},
	}.holdUnder(t, everyday, release, reckless, `
- {name: build, effect: allow, commands: ['./gradlew *']}
- {name: deploy, effect: ask, commands: [./deploy.sh, 'ops/* *']}`)
}

func TestOptionsMayLieBetweenAGuardsWords(t *testing.T) {
	verdicts{
		ask: {"git -C a push", "git -p -c a=b --git-dir=c push d", "git -C $DIR push", `git --git-dir="$D" push`, "git push $REMOTE",
			"yarn --cwd a publish"},
		deny:  {"rm -v -rf a", "rm -rf $DIR", "bash <<END\nls\nEND", "dash -s <<END\nrm -rf a\nEND", "ksh <<< 'rm -rf a'"},
		none:  {"git stash push", "git -C a stash push", "git --git-dir=a stash push", "git -C a log", "sh script.sh"},
		allow: {"git log push", "yarn run publish"},
	}.holdUnder(t, everyday, release, reckless)
}

func TestWordsThatAreNotLiteral(t *testing.T) {
	vague := []string{"$X", `"$X"`, "${X:-a}", "$(ls)", "*", ".en?", "[.]env", "{a,b}", "{1..3}", "~", "a=~", "$((1+2))", "$HOME/.env", `$'\cA'`}
	for _, w := range vague {
		verdicts{
			allow: {"cat " + w, "git log " + w, "yarn add " + w},
			none:  {w, "make " + w, "make docs " + w, "git " + w, "yarn " + w, "yarn -s " + w, "yarn " + w + " a", "sh -c " + w},
		}.holdUnder(t, everyday, release, reckless)
		verdicts{none: {"cat " + w}}.holdUnder(t, everyday, keys)
	}
	verdicts{
		allow: {"cp a b", "tar c a $X", "cat $X", "wc $X"},
		none:  {"cp $X b", "tar $X a", "ls $X", "ls -l $X"},
	}.holdUnder(t, everyday, `
- {name: middle, effect: allow, commands: ['cp * b', 'tar * a *']}
- {name: listing, effect: ask, commands: ['ls *'], paths: ['vault/**']}
- {name: elsewhere, effect: deny, paths: ['**'], labels: {team: other}}
- {name: reading, effect: deny, paths: ['**'], kinds: [read]}`)
}

func TestNoRuleAllowsWhatAssignsOrRunsHiddenCode(t *testing.T) {
	verdicts{
		none: {"echo ${a:=b}", "echo ${a=b}", "echo ${a@P}", "echo ${!a}", "echo ${a[i]}", "echo ${a:i}", "echo $((a))", "echo $[a]",
			`echo "${a:-'$(b)'}"`, "[[ -v a ]]", "test -v 'a[$(b)]'", "[ $a $b ]", "printf -v PATH .", "printf $a .", "read PATH", "read -a b",
			"read 'a[$(b)]'", "declare -x a", "command export A=1", "let a=1", "unset PATH", "alias ls=b", "hash -p b ls", "set -k",
			"shopt -s dotglob", "ls {a}>/dev/null", "ls {a[$b]}>/dev/null", "wait -p PATH", "for http_proxy in a; do ls; done", "$a", "find $a", "bash $a",
			"sh -c 'ls &>/dev/null b'", `sh -c "echo \$'a'"`, "zsh -c 'echo $a[b]'", "ls $\\\n(b)", "echo `echo \\`b\\``",
			"cat <<A$B\nA$B", "cat <<END\nEN\\\nD\nb\nEND", "echo $(cat <<END\nEND)\nb\nEND\n)", "xargs"},
		allow: {"echo $a ${a} ${#a} ${a%.go} ${a/b/c} ${a[@]} $1 $?", "printf '%s' $a", "test -f a", "set -euo pipefail", "command -v git",
			"ls | while read -r line; do echo $line; done", "for F in *; do ls $F; done", "find . -name '*.go'", "bash script.sh", "env",
			"git commit -m \"$(cat <<'END'\nFix (it)\nEND\n)\""},
	}.holdUnder(t, anything)
}

func TestRedirections(t *testing.T) {
	verdicts{
		allow: {"ls >/dev/null 2>&1", "ls &>/dev/null", "ls >&2", "ls 2>&-", "wc <notes", "ls >out/a", "ls >>out/a 2>/repo/out/b", "ls >&out/a",
			"cd out && ls >a", "(cd /tmp); ls >out/a", "cd /tmp & ls >out/a", "cd /tmp >out/a", "sh -c 'cd /tmp'; ls >out/a"},
		none: {"ls >a", "ls >>a", "ls >|a", "ls &>a", "ls &>>a", "ls 2>a", "ls >&a", "ls <>a", ">a", "{ ls; } >a", "sh -c 'ls >a'", "ls >out/../a",
			"ls >out/.a", "ls >$F", "ls >out/*", "ls >~/a", "wc <$F", "wc </dev/tcp/localhost/1", "ls >/dev/null/../a", "ls >&'out/$(b)'",
			"make >out/a", "cd /tmp && ls >out/a", "cd /tmp; ls >out/a", "cd out; ls >a", "cd out || ls >a", "! cd out && ls >a",
			"cd && ls >out/a", "cd - && ls >out/a", "command cd /tmp && ls >out/a", "cd -P out && ls >a",
			"for i in 1 2; do ls >out/a; cd sub; done"},
		deny: {"ls >.env", "wc <sub/.env", "ls >>vault/a", "ls <>.env", "ls >&.env", "echo $(<.env)", "while ls; do ls; done <.env"},
	}.holdUnder(t, everyday, keys, drafts)
}

func TestARedirectionCountsAsAnEdit(t *testing.T) {
	verdicts{
		allow: {"cat go.mod", "wc <go.mod", "ls >a", "cat go.mod >a"},
		ask:   {"ls >go.mod"},
		none:  {"ls >/dev/tcp/localhost/1"},
	}.holdUnder(t, everyday, `
- {name: edits, effect: allow, kinds: [edit]}
- {name: module, effect: ask, kinds: [edit], paths: [go.mod]}`)
}

func TestGuardsSeeArgumentsAsPaths(t *testing.T) {
	verdicts{
		deny: {"cat .env", "cat a/../.env", "cat '.e'nv", "cat ~/.env", "cat .ENV", "ls vault", "cat /repo/vault/a", "cat ../etc/shadow",
			"yarn --file=.env", "yarn -f.env", "dd if=.env", "curl -d @.env", "git show HEAD:.env", "vault/run", "sudo cat .env",
			"sh -c 'cat .env'", `sh -c 'cat $1' - .env`, "cd /etc && cat shadow", "cd /; cd etc; cat shadow", "cd -- sub && cat ../vault/a",
			"pushd /etc; cat shadow", "cd sub; cat vault/a", "{ cd /etc; }; cat shadow", "eval cd /etc; cat shadow", "cd $D && cat .env",
			"cd /etc && sh -c 'cat shadow'", "cd /etc && echo $(cat shadow)"},
		allow: {"cat .env.example", "cat sub/vault/a", "cd sub && cat vault/a", "(cd /etc); cat shadow", "cd /etc | cat shadow", "cat <(ls)"},
		none:  {"cd - && cat shadow", "cd; cat shadow", "cat ~/a"},
	}.holdUnder(t, everyday, keys)
}

func TestARuleWithoutCommandsAllowsNoMoreThanAStar(t *testing.T) {
	verdicts{
		allow: {"make", "a | b"},
		none:  {"git $X", "sudo make", "make >a", "make '"},
		ask:   {"make && git push"},
	}.holdUnder(t, release, "\n- {name: shell, effect: allow, tools: [Bash]}")
}

func TestCommandsBeyondTheLimits(t *testing.T) {
	nest := func(before, after string, depth int) string {
		return strings.Repeat(before, depth) + "ls" + strings.Repeat(after, depth)
	}
	fill := func(before, after string) string {
		return "rm -rf a; " + nest(before, after, (policy.MaxCommandBytes-20)/len(before+after))
	}
	longest := "ls " + strings.Repeat("a", policy.MaxCommandBytes-3)
	beyond := []string{
		longest + "a", nest("( ", " )", policy.MaxCommandDepth+1), nest("nice ", "", policy.MaxCommandDepth+1),
		fill("$(", ")"), fill("(", ""), fill("{ ", "; }"), fill("${a:-", "}"), fill("eval ", ""), fill("time ", ""), fill("sudo ", ""),
	}
	verdicts{
		allow: {longest, nest("( ", " )", policy.MaxCommandDepth), nest("ls&&", "", 10_000), nest("ls|", "", 10_000)},
		none:  append(beyond, "ls"+strings.Repeat(" a", 20_000), nest("cd a;", "", 10_000)),
	}.holdUnder(t, everyday, reckless, keys)

	verdicts{ask: beyond}.holdUnder(t, "\n- {name: shell, effect: ask, kinds: [execute]}")
	verdicts{none: beyond}.holdUnder(t, "\n- {name: shell, effect: allow, kinds: [execute]}")
	call := shell(beyond[0])
	call.Paths = []string{".env"}
	expect(t, rules(t, keys), deny, call)
}
