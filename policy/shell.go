package policy

import (
	"path"
	"regexp"
	"strings"
)

// What bash's parser misreads in the script of another shell. To dash, "a &>b c" runs c.
var (
	unlikeSh  = regexp.MustCompile(`\$['"\[]|&>`)
	unlikeZsh = regexp.MustCompile(`\$[^(\s]|(^|[\s<>;&|(])=\w|>&?!|<\d*-\d*>`)
	anyScript = regexp.MustCompile(``)
)

// shells has each shell whose script is read, with what keeps that from being allowed.
var shells = map[string]*regexp.Regexp{
	"bash": nil,
	"sh":   unlikeSh, "ash": unlikeSh, "dash": unlikeSh, "ksh": unlikeSh, "mksh": unlikeSh,
	"zsh": unlikeZsh,
	"csh": anyScript, "fish": anyScript, "tcsh": anyScript,
}

// harmlessShellOptions are those of a shell or of set that leave a script's meaning alone.
var harmlessShellOptions = regexp.MustCompile(
	`^( [-+][celuvx]+| [-+][celuvx]*o (errexit|nounset|pipefail|xtrace)| --(login|noprofile|norc))*( --)?$`)

func isShell(program string) bool {
	_, ok := shells[program]
	return ok
}

func (r *reader) shell(p part, v invocation) {
	program, args := v.words[0].text, v.words[1:]
	count, hasScript := splitShellOptions(args)
	options, operands := args[:count], args[count:]
	if !hasScript || len(operands) == 0 {
		r.interpreter(p, v, args[:min(count+1, len(args))])
		return
	}
	script := operands[0].text
	switch unlike := shells[programName(program)]; {
	case !isSystemShell(program):
		r.add(p, "a program of that path need not be a shell")
	case !spells(harmlessShellOptions, options):
		r.add(p, "these options of the shell are not known to be harmless")
	case !operands[0].isLiteral():
		r.add(p, "its script is not known before it runs")
	case unlike != nil && unlike.MatchString(script):
		r.add(p, "its script may mean something else to "+program+" than to bash")
	default:
		p.exempt = "its script is judged"
		r.add(p, "")
	}
	before := r.dirs
	r.runScript(script)
	r.dirs = before
}

// interpreter reads a shell that takes its script from a file or from its input.
func (r *reader) interpreter(p part, v invocation, leading []word) {
	if allLiteral(leading) {
		r.add(p, "")
	} else {
		r.add(p, "a word that is not literal may give the shell a script")
	}
	before := r.dirs
	for _, script := range inputOf(v.redirects) {
		r.runScript(script)
	}
	r.dirs = before
}

// isSystemShell accepts the full paths by which agents start their shell.
func isSystemShell(program string) bool {
	dir, name := path.Split(program)
	return isShell(name) && (dir == "" || dir == "/bin/" || dir == "/usr/bin/")
}

// splitShellOptions returns how many arguments are options, and whether -c is among them.
func splitShellOptions(args []word) (count int, hasScript bool) {
	for count < len(args) {
		option := args[count].text
		switch {
		case option == "--" || option == "-":
			return count + 1, hasScript
		case option == "--rcfile" || option == "--init-file":
			count++
		case strings.HasPrefix(option, "--"):
		case strings.HasPrefix(option, "-") || strings.HasPrefix(option, "+"):
			hasScript = hasScript || strings.Contains(option, "c")
			count += strings.Count(strings.ToLower(option), "o")
		default:
			return count, hasScript
		}
		count++
	}
	return len(args), hasScript
}
