package policy

import (
	"regexp"
	"slices"
	"strings"
)

// wrapper is a program that runs the command in its arguments.
type wrapper struct {
	// valued and valuedLong are the short and the long options that take a value.
	valued     string
	valuedLong []string
	// operands is how many words lie between the options and the command.
	operands int
	// settings says that words like NAME=value may come before the command.
	settings bool
	// script is the short option, if any, whose value is a command line.
	script     byte
	scriptLong string
	// harmless matches the wrapper's own words, each after a space, if they change
	// nothing about what runs. Without it no allow looks through the wrapper.
	harmless *regexp.Regexp
}

var wrappers = map[string]wrapper{
	"command": {harmless: regexp.MustCompile(`^( -p)?( --)?$`)},
	"nice": {
		valued: "n", valuedLong: []string{"adjustment"},
		harmless: regexp.MustCompile(`^( (-n ?|--adjustment[= ]|-)[-+]?\d+)*( --)?$`),
	},
	"nohup": {harmless: regexp.MustCompile(`^( --)?$`)},
	"time":  {valued: "fo", valuedLong: []string{"format", "output"}, harmless: regexp.MustCompile(`^( -[pv])*( --)?$`)},
	"timeout": {
		valued: "ks", valuedLong: []string{"kill-after", "signal"}, operands: 1,
		harmless: regexp.MustCompile(
			`^( (-[ks] ?|--(kill-after|signal)[= ])[\w.]+| -v| --(foreground|preserve-status|verbose))*( --)? [\d.]+[smhd]?$`),
	},

	"builtin": {},
	"busybox": {},
	"doas":    {valued: "Cu"},
	"env": {
		valued: "aCPSu", valuedLong: []string{"argv0", "chdir", "split-string", "unset"},
		settings: true, script: 'S', scriptLong: "split-string",
	},
	"exec":   {valued: "a"},
	"ionice": {valued: "cn", valuedLong: []string{"class", "classdata"}},
	"setsid": {},
	"stdbuf": {valued: "eio", valuedLong: []string{"error", "input", "output"}},
	"sudo": {
		valued: "CDghpRrTtUu", settings: true,
		valuedLong: []string{
			"chdir", "chroot", "close-from", "command-timeout", "group", "host", "other-user", "prompt", "role", "type", "user",
		},
	},
	"xargs": {
		valued:     "adEIJLnPRSs",
		valuedLong: []string{"arg-file", "delimiter", "max-args", "max-chars", "max-procs", "process-slot-var"},
	},
}

func (r *reader) unwrap(p part, v invocation, w wrapper) {
	program, args := v.words[0].text, v.words[1:]
	count, script := w.split(args)
	own, command := args[:count], args[count:]
	switch {
	case len(args) == 0 && program != "xargs", program == "command" && len(own) > 0 && looksUp(own[0]):
		r.add(p, "")
		return
	case w.harmless == nil || program != programName(program):
		r.add(p, program+" can change what a command does")
	case len(command) == 0 || !spells(w.harmless, own):
		r.add(p, "these options of "+program+" are not known to be harmless")
	default:
		p.exempt = "the command that it runs is judged"
		r.add(p, "")
	}
	if script != "" {
		r.runScript(script + " " + join(command))
		return
	}
	r.runInner(v, command)
}

func looksUp(option word) bool { return option.text == "-v" || option.text == "-V" }

// spells reports whether literal words, each after a space, match an expression.
func spells(expression *regexp.Regexp, words []word) bool {
	var text strings.Builder
	for _, w := range words {
		if !w.isLiteral() || strings.Contains(w.text, " ") {
			return false
		}
		text.WriteString(" " + w.text)
	}
	return expression.MatchString(text.String())
}

// split returns how many arguments are the wrapper's own, and a command line among them.
func (w wrapper) split(args []word) (count int, script string) {
	for count < len(args) && strings.HasPrefix(args[count].text, "-") {
		option := args[count].text
		count++
		if option == "--" {
			break
		}
		value, separate, isScript := w.valueOf(option)
		if separate && count < len(args) {
			value = args[count].text
			count++
		}
		if isScript {
			return count, value
		}
	}
	for w.settings && count < len(args) && strings.Contains(args[count].text, "=") {
		count++
	}
	return min(count+w.operands, len(args)), ""
}

// valueOf returns the value inside an option, or reports that it is the next word.
func (w wrapper) valueOf(option string) (value string, separate, isScript bool) {
	if long, ok := strings.CutPrefix(option, "--"); ok {
		name, value, inline := strings.Cut(long, "=")
		// Any start of a long option's name will do.
		valued := slices.ContainsFunc(w.valuedLong, func(full string) bool { return strings.HasPrefix(full, name) })
		return value, valued && !inline, valued && strings.HasPrefix(w.scriptLong, name)
	}
	at := strings.IndexAny(option, w.valued)
	if at < 0 {
		return "", false, false
	}
	return option[at+1:], at == len(option)-1, option[at] == w.script
}
