package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestALineOfTokensMayEndInLabels(t *testing.T) {
	sh := newShell(t).load(askLine("s", "make"))
	site := sh.serving("serve", "--tokens", sh.file("tokens", "lead full c2VjcmV0== team=red env=a=b\nroot admin secret-a\n"))
	site.call("c2VjcmV0==", "GET /v1/me", "", 200, `"labels":{"env":"a=b","team":"red"}`)
	site.call("c2VjcmV0==", "GET /v1/sessions/s", "", 404)
	site.call("secret-a", "GET /v1/sessions/s", "", 200)

	for line, text := range map[string]string{
		"a full secret team": "KEY=VALUE", "a full secret team=": "KEY=VALUE", "a full team=red secret==": "KEY=VALUE",
		"a full secret team=red team=blue": "two values", "a full secret team=" + strings.Repeat("x", 300): "256 bytes",
	} {
		sh.fails(exitUsage, text, "serve", "--listen", "127.0.0.1:0", "--tokens", sh.file("tokens", line)).omits("secret")
	}
	if warnings := slips(sure(readTokens(sh.file("tokens", "a full team=red\nb full c2VjcmV0==")))); len(warnings) != 1 {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestTheTokensFileIsReadAsPeopleSaveIt(t *testing.T) {
	sh := newShell(t)
	const file = "# ACTOR ACCESS TOKEN\nroot admin #secret-a\nrené full secret-b team=café\n"
	for name, text := range map[string]string{
		"carriage returns": strings.ReplaceAll(file, "\n", "\r"),
		"UTF-16":           sure(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(file, "\n", "\r\n"))),
		"joined files":     "\uFEFF" + strings.ReplaceAll(file, "\n", "\n\uFEFF"),
		"comments":         strings.ReplaceAll(file, "\n", "\t# since May\n"),
	} {
		tokens, err := readTokens(sh.file("tokens", text))
		if got := fmt.Sprint(tokens); got != `[{#secret-a {user:root admin }} {secret-b {user:rené full team="café"}}]` {
			t.Errorf("%s: it has %q, %v", name, got, err)
		}
	}
	for line, text := range map[string]string{
		`a full secret team="red"`: "quotes", "a full secret team=red,env=prod": "commas", "a full secret team=red, env=prod": "commas",
		"a full secret # lead team=red": "before the comment", "a full secret #team=red": "before the comment",
	} {
		if _, err := readTokens(sh.file("tokens", "\r\n"+line)); err == nil || !strings.Contains(err.Error(), text) || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("%s gives %v", line, err)
		}
	}
	sh.fails(exitUsage, "empty.txt has no token", "serve", "--listen", "127.0.0.1:0", "--tokens", sh.file("empty.txt", "# nobody\n"))
}

func TestAGeneratedTokenOutlivesItsServer(t *testing.T) {
	sh := newShell(t)
	first := sh.serving("serve").printed["Token"]
	sh.serving("serve").call(first, "GET /v1/me", "", 200, `"admin"`)
	if sh.serving("serve", "--namespace", "other").printed["Token"] == first {
		t.Error("two namespaces have one token")
	}
}

func TestAKeptTokenIsItsOwnersAlone(t *testing.T) {
	home := t.TempDir()
	getenv := func(string) string { return home }
	flags := storeFlags{nats: "nats://user:old@a:4222, b:4222"}
	var tokens [4]generatedToken
	var starting sync.WaitGroup
	for i := range tokens {
		starting.Go(func() { tokens[i] = keptToken(flags, getenv) })
	}
	starting.Wait()
	first := tokens[0]
	if tokens != [4]generatedToken{first, first, first, keptToken(storeFlags{nats: "b:4222,tls://user:new@a:4222"}, getenv)} || first.warning != "" {
		t.Errorf("one store has the tokens %v", tokens)
	}
	if keptToken(storeFlags{nats: "c:4222"}, getenv).secret == first.secret {
		t.Error("two stores have one token")
	}
	if unkept := keptToken(storeFlags{dir: filepath.Join(first.path, "below")}, getenv); unkept.secret == "" || !strings.Contains(unkept.warning, "cannot be kept") {
		t.Errorf("without a place for it there is %v", unkept)
	}
	if runtime.GOOS == "windows" {
		return
	}
	sure(0, os.Chmod(first.path, 0o640))
	if next := keptToken(flags, getenv); next.secret == first.secret || !strings.Contains(next.warning, "open to other users") {
		t.Errorf("a token that others could read gives %v", next)
	}
	if mode := sure(os.Stat(first.path)).Mode(); mode != 0o600 {
		t.Errorf("its mode is %v", mode)
	}
}
