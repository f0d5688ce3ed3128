package main

import (
	"strings"
	"testing"
)

func TestImportWarnsOfAProfileThatMatchesNoAgent(t *testing.T) {
	const traffic = `{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1,"agentInfo":{"name":"mine\u001b[2J"}}}
{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s1"}}`
	for _, c := range []struct{ input, names, want string }{
		{traffic, `"other","mine\u001b[2J"`, ""},
		{traffic, `"mien"`, `turnstile: the profile for ["mien"] matches no agent; the file names ["mine\x1b[2J"]`},
		{modeLine("t", "plan"), `"mine"`, `turnstile: the profile for ["mine"] matches no agent; the file names none`},
	} {
		s := newShell(t)
		profiles := s.file("profiles.json", `{"names":[`+c.names+`]}`)
		got := s.pipe(c.input, "import", "-", "--profiles", profiles).exits(exitDone).stderr
		if strings.TrimSpace(got) != c.want {
			t.Errorf("%s: stderr is %q, want %q", c.names, got, c.want)
		}
	}
}

func TestImportSaysThatAnErasedSessionStaysErased(t *testing.T) {
	s := newShell(t).load(modeLine("gone", "plan"), askLine("gone", "Build"), modeLine("kept", "plan"))
	before := s.ok("export").stdout
	s.ok("erase", "gone")
	s.pipe(before, "import", "-").exits(exitDone).prints("Nothing new", "Left out 1 session that this store has erased; an erasure is final.")
	s.pipe(before, "import", "-", "--json").exits(exitDone).prints(`"erased"`)
	s.pipe(s.ok("export").stdout, "import", "-").exits(exitDone).omits("erased")
}
