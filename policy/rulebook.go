package policy

import "github.com/turnstile/turnstile/fsm"

type (
	commandPattern string
	pathPattern    string
	wildcard       string
)

func parseCommandPattern(text string) (commandPattern, error) { return commandPattern(text), nil }
func parsePathPattern(text string) (pathPattern, error)       { return pathPattern(text), nil }
func parseToolPattern(text string) (wildcard, error)          { return wildcard(text), nil }

type rulebook struct{ rules []*rule }

func newRulebook(rules []*rule) rulebook { return rulebook{rules} }

// judge matches no rule so far.
func (b *rulebook) judge(Call) fsm.Ruling { return fsm.Ruling{} }
