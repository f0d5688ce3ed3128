// Package policy reads a namespace's policy file, and judges tool calls by its rules.
//
// A deny rule beats an ask rule, which beats an allow rule, in whatever order the file
// has them. An allow is given only for what can be seen whole: every command of a script
// and every path of a call. A deny or an ask needs one of them, and looks through
// wrappers such as sudo. It catches mistakes, and is no sandbox.
//
// The package has no I/O, clock or randomness. The file is described in docs/rules.md.
package policy

import (
	_ "embed" // for the starter
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// Limits of a file. [Parse] fails with [fsm.ErrTooLarge] beyond them.
const (
	// MaxFileBytes limits a file, both as it is given and as UTF-8.
	MaxFileBytes = 256 << 10
	// MaxRules limits the rules of a file.
	MaxRules = 2000
)

// Limits of a command. Beyond them no rule sees it, so that none allows the call.
const (
	// MaxCommandBytes limits the text of a command.
	MaxCommandBytes = 64 << 10
	// MaxCommandDepth limits how deep blocks, substitutions, wrappers and the scripts
	// of shells lie inside each other.
	MaxCommandDepth = 32
)

//go:embed starter.yaml
var starter string

// Starter returns a commented file to begin with, which has patterns for common secrets.
func Starter() string { return starter }

// Policy is a file that [Parse] has read. It is safe for concurrent use.
type Policy struct {
	// Ceiling is the widest level of any session, or [fsm.LevelUnknown] for no limit.
	Ceiling fsm.Level
	// Expire is the longest that a request may stay pending, or zero for no limit.
	Expire time.Duration
	// RecordCalls says to record also the calls that agents make without asking.
	RecordCalls bool

	text    string
	secrets []secret
	rules   rulebook
}

// Text returns the file as UTF-8 without a byte order mark, and otherwise unchanged.
func (p *Policy) Text() string { return p.text }

// Call is a use of a tool, and what rules may know of its session.
type Call struct {
	Kind fsm.ToolKind
	Tool string
	// Command is Bash text. The caller quotes and joins an argv array.
	Command string
	// Paths are those that the request itself names.
	Paths []string
	// Cwd is the session's directory, to which patterns are relative.
	Cwd string
	// Dir is the call's own directory, if it names one. It may be relative to Cwd.
	Dir string
	// Labels are the session's.
	Labels map[string]string
	// FollowSymlinks returns where a path leads, or nothing if that is unknown.
	// If it is nil, paths are judged as they are spelled.
	FollowSymlinks func(path string) string
}

// Explanation is a ruling with its grounds.
type Explanation struct {
	fsm.Ruling
	Parts []Part `json:"parts,omitempty"`
}

// Part is the verdict on one command, redirection or path of a call.
type Part struct {
	Text    string      `json:"text"`
	Verdict fsm.Verdict `json:"verdict"`
	Rule    string      `json:"rule,omitempty"`
	// Why is for people, and its wording may change.
	Why string `json:"why"`
}

// Judge returns what the rules make of a call: the zero Ruling if none matches.
func (p *Policy) Judge(call Call) fsm.Ruling {
	return newJudgement(&p.rules, call).ruling()
}

// Explain returns the ruling of [Policy.Judge], and the verdict on each part of the call.
func (p *Policy) Explain(call Call) Explanation {
	j := newJudgement(&p.rules, call)
	return Explanation{j.ruling(), j.explain()}
}
