package natslog

import (
	"strings"
	"testing"
)

// A token that decodes to its text can be no other text's.
func FuzzEscape(f *testing.F) {
	for _, seed := range []string{"sess_1", "a.b", "*", ">", "%41", "a b\r\n", "会话", "\xff", "+"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token := escape(text)
		if !isPlain(strings.ReplaceAll(token, "%", "")) || lastToken("a.b."+token) != text {
			t.Fatalf("%q became %q, which reads as %q", text, token, lastToken(token))
		}
		if decoded := lastToken(text); decoded != "" && !strings.HasSuffix(text, escape(decoded)) {
			t.Fatalf("%q reads as %q, which is written otherwise", text, decoded)
		}
	})
}
