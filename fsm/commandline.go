package fsm

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// CommandLine returns the command that the request would run, as Bash text, or nothing. It
// is the input's "command", which is a text or a list of words, or else the title if
// TitleIsCommand says so.
func (c Ask) CommandLine() string { return c.commandLine(nil) }

// CommandLine returns Command, or for a request that an earlier release stored, the
// command of its input.
func (r Request) CommandLine() string {
	if r.Command != "" {
		return r.Command
	}
	return Ask{Input: r.Input}.CommandLine()
}

// commandLine redacts the command as the field that it comes from, so that a redactor
// which goes by fields leaves no copy of it.
func (c Ask) commandLine(redact Redactor) string {
	if redact == nil {
		redact = func(_, text string) string { return text }
	}
	var text string
	var words []string
	switch command := c.inputField("command"); {
	case json.Unmarshal(command, &text) == nil && text != "":
		return redact("input.command", text)
	case json.Unmarshal(command, &words) == nil && len(words) > 0:
		for i := range words {
			words[i] = redact("input.command", words[i])
		}
		return quoteWords(words)
	case c.TitleIsCommand && c.Title != "":
		return redact("title", c.Title)
	}
	return ""
}

// inputField goes by the exact key, as the agent's tool does. A struct would also take
// "Command" for "command".
func (c Ask) inputField(key string) json.RawMessage {
	if !bytes.Contains(c.Input, []byte(`"`+key+`"`)) && !bytes.Contains(c.Input, []byte(`\u`)) {
		return nil
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(c.Input, &fields) // What is no object has no fields.
	return fields[key]
}

// shellKeywords mean something else as the first word of Bash text than as a program.
var shellKeywords = strings.Fields("case coproc do done elif else esac fi for function if in select then time until while")

// quoteWords returns Bash text that stands for exactly these words.
func quoteWords(words []string) string {
	special := func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && !strings.ContainsRune("%+,-./:=@_", r)
	}
	quoted := slices.Clone(words)
	for i, word := range words {
		misread := i == 0 && (strings.Contains(word, "=") || slices.Contains(shellKeywords, word))
		if word == "" || misread || strings.ContainsFunc(word, special) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
