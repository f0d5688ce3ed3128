package claude

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnstile/turnstile/internal/toolcall"
)

// mention matches @path and @"a path", without a range of lines. Not every script puts a
// space before it.
var mention = regexp.MustCompile(`(?:^|[^!-~])@(?:"([^"#]+)|([^\s\pZ#]+))`)

// mentions returns the names in a prompt that the agent may read with no tool call.
func mentions(m message) (names []string) {
	for _, part := range m.body.Get("message.content").Array() {
		text := cmp.Or(part.Str, part.Get("text").Str)
		for _, match := range mention.FindAllStringSubmatch(text, -1) {
			if quoted := match[1]; quoted != "" {
				names = append(names, quoted)
			} else {
				names = append(names, readings(match[2])...)
			}
		}
	}
	return names
}

// readings returns the names that a word may stand for. The agent ends a name at the last
// letter or digit of ASCII, so it finds one in the midst of text that has no spaces.
func readings(word string) []string {
	endsName := func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsNumber(r) }
	beyondASCII := func(r rune) bool { return r >= utf8.RuneSelf }
	trim := func(name string) string {
		return strings.TrimRightFunc(name, func(r rune) bool { return !endsName(r) })
	}
	names := []string{trim(word), strings.TrimRightFunc(word, func(r rune) bool { return beyondASCII(r) || !endsName(r) })}
	if i := strings.IndexFunc(word, beyondASCII); i > 0 {
		names = append(names, trim(word[:i]))
	}
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// existing returns the files that names stand for in a directory.
func existing(dir string, names []string) (files []string) {
	for _, name := range names {
		file := toolcall.InDir(dir, name)
		if _, err := os.Stat(file); err == nil {
			files = append(files, file)
		}
	}
	return files
}
