package policy

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxSalvages limits the further tries at the pieces of a command that does not parse.
	maxSalvages = 32
	// maxParsedBytes limits the work on one command, since a script inside another is
	// parsed again at each level.
	maxParsedBytes = 8 * MaxCommandBytes
)

var (
	tooLong = fmt.Sprintf("the command has more than %d KiB", MaxCommandBytes>>10)
	tooDeep = fmt.Sprintf("the command is nested more than %d deep", MaxCommandDepth)
)

// reader takes a command apart.
type reader struct {
	place *place
	parts []part
	// source is the script being read, which may be a word of another.
	source string
	// dirs are where the next statement may run.
	dirs     directories
	depth    int
	overflow bool

	// These count towards the limits on the work for one command.
	moves    int
	salvages int
	parsed   int
}

func readCommand(command string, place *place, start directories) []part {
	if len(command) > MaxCommandBytes {
		return []part{{text: fmt.Sprintf("%.80s…", command), obstacle: tooLong}}
	}
	r := reader{place: place, dirs: start, parts: make([]part, 0, 4)}
	r.script(command)
	if len(r.parts) == 1 && r.parts[0].mayBeScript() {
		r.runScript(r.parts[0].command[0].text)
	}
	if r.overflow {
		return []part{{text: fmt.Sprintf("%.80s…", command), obstacle: tooDeep}}
	}
	return r.parts
}

// splitWord finds a line that is continued in the middle of a word or an operator.
var splitWord = regexp.MustCompile(`[^ \t]\\\n`)

func (r *reader) script(source string) {
	if strings.ContainsAny(source, "\r\x00") {
		r.refuse(source, "shells differ on carriage returns and NULs")
	}
	if strings.Contains(source, "\\\n") && splitWord.MatchString(source) {
		r.refuse(source, "a line is continued inside a word")
	}
	file, err := r.parse(source, 0)
	switch {
	case errors.Is(err, errOverflow):
		r.overflow = true
	case err != nil:
		r.refuse(source, "it does not parse: "+err.Error())
		r.salvage(strings.ToValidUTF8(source, "\uFFFD"))
	default:
		r.file(source, file)
	}
}

// salvage reads what lies on both sides of an error. A shell runs the lines before it,
// and may understand what the parser does not.
func (r *reader) salvage(source string) {
	if source == "" || r.salvages == maxSalvages || r.parsed > maxParsedBytes/2 {
		return
	}
	r.salvages++
	file, err := r.parse(source, MaxCommandDepth)
	if err == nil {
		r.file(source, file)
		return
	}
	at := min(errorOffset(err), len(source)-1)
	r.salvage(source[:at])
	r.salvage(strings.ToValidUTF8(source[at+1:], ""))
}

func errorOffset(err error) int {
	if parse, ok := errors.AsType[syntax.ParseError](err); ok {
		return int(parse.Pos.Offset())
	}
	if lang, ok := errors.AsType[syntax.LangError](err); ok {
		return int(lang.Pos.Offset())
	}
	return 0
}

func (r *reader) file(source string, file *syntax.File) {
	outer := r.source
	r.source = source
	r.children(file)
	r.source = outer
}

// refuse keeps the call from being allowed.
func (r *reader) refuse(text, why string) {
	r.parts = append(r.parts, part{text: text, obstacle: why})
}

func (r *reader) textOf(node syntax.Node) string {
	return r.between(node.Pos(), node.End())
}

// between is the rest of the source if the end was made up after an error.
func (r *reader) between(start, end syntax.Pos) string {
	from, to := min(int(start.Offset()), len(r.source)), int(end.Offset())
	if to < from || to > len(r.source) {
		to = len(r.source)
	}
	return r.source[from:to]
}

// descend goes one level deeper. The caller goes on only if it reports true, and ascends
// in either case.
func (r *reader) descend() bool {
	r.depth++
	r.overflow = r.overflow || r.depth > MaxCommandDepth
	return !r.overflow
}

func (r *reader) ascend() { r.depth-- }

// parsers are kept, since making one costs more than parsing most commands.
var parsers = sync.Pool{New: func() any { return syntax.NewParser(syntax.KeepComments(true)) }}

// parse makes up as many missing tokens, such as a closing quote, as it may repair.
func (r *reader) parse(source string, repairs int) (*syntax.File, error) {
	r.parsed += len(source)
	if r.parsed > maxParsedBytes {
		return nil, errOverflow
	}
	parser := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	syntax.RecoverErrors(repairs)(parser)
	return parser.Parse(shallowReader{strings.NewReader(source)}, "")
}

// maxFrames is far more than the parser needs for a command within MaxCommandDepth.
const maxFrames = 10_000

var errOverflow = errors.New("nested too deeply")

// shallowReader ends a parse whose stack has grown too deep. The parser has no limit of
// its own, but it comes back for each kilobyte.
type shallowReader struct{ source *strings.Reader }

func (s shallowReader) Read(buffer []byte) (int, error) {
	var caller [1]uintptr
	if s.source.Size() > int64(len(buffer)) && runtime.Callers(maxFrames, caller[:]) > 0 {
		return 0, errOverflow
	}
	return s.source.Read(buffer)
}
