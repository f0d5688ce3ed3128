package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

const (
	// unknownRoot stands for a home directory, or for a session's directory that was
	// not given. Patterns that start with ** still see what lies under it.
	unknownRoot = "/\x00"
	unknownCwd  = unknownRoot + "/cwd"
	// verbatimPrefix starts the long form of a Windows path.
	verbatimPrefix = `\\?\`
	// maxDirectories limits the directories that a command is thought to be in.
	maxDirectories = 8
)

// directories are where a command may run. There are several after a cd that may fail.
type directories struct {
	paths []string
	// unsure says that it may also run somewhere else.
	unsure bool
}

// or prefers those of d if there are too many.
func (d directories) or(other directories) directories {
	d.unsure = d.unsure || other.unsure
	for _, dir := range other.paths {
		switch {
		case slices.Contains(d.paths, dir):
		case len(d.paths) == maxDirectories:
			d.unsure = true
		default:
			d.paths = append(slices.Clip(d.paths), dir)
		}
	}
	return d
}

// place turns the paths of one call into names, in the way of the agent's system and
// not of the one that judges.
type place struct {
	cwd     string
	windows bool
	follow  func(string) string
	cwds    []name
}

func newPlace(call Call) *place {
	p := &place{follow: call.FollowSymlinks}
	p.windows = hasDrive(call.Cwd) || strings.HasPrefix(call.Cwd, `\\`) ||
		call.Cwd == "" && slices.ContainsFunc(call.Paths, hasDrive)
	p.cwd = p.join(unknownCwd, call.Cwd)
	return p
}

// start returns where a call with this directory of its own begins.
func (p *place) start(dir string) directories {
	start := directories{paths: []string{p.cwd}}
	if dir == "" {
		return start
	}
	// A program enters it, so its .. parts are not cleaned away as a shell's cd would.
	joined := p.join(p.cwd, dir)
	start.unsure = strings.HasPrefix(dir, "~")
	if len(joined) > fsm.MaxPathBytes {
		// No program can enter it as it is spelled, and each path would repeat it.
		joined, start.unsure = path.Clean(joined), true
	}
	if len(joined) <= fsm.MaxPathBytes {
		start.paths[0] = joined
	}
	return start
}

// enter returns where a cd leads if it succeeds.
func (p *place) enter(from directories, target word) directories {
	to := directories{unsure: !target.isLiteral() || from.unsure && !p.isAbs(target.text)}
	for _, dir := range from.paths {
		to = to.or(p.enterFrom(dir, target.text))
	}
	return to
}

func (p *place) enterFrom(dir, target string) directories {
	joined := p.join(dir, target)
	if len(joined) > fsm.MaxPathBytes {
		return directories{paths: []string{dir}, unsure: true}
	}
	to := directories{paths: []string{path.Clean(joined)}}
	if p.follow != nil && strings.Contains(joined, "..") {
		// A shell may go up from a symbolic link itself, or from where it leads.
		to = to.or(directories{paths: []string{joined}})
	}
	return to
}

func (p *place) isAbs(file string) bool {
	return path.IsAbs(file) || p.windows && (hasDrive(file) || strings.HasPrefix(file, `\`))
}

// join does not clean, since .. after a symbolic link leads elsewhere than it seems to.
func (p *place) join(dir, file string) string {
	if p.windows {
		file = strings.ReplaceAll(strings.TrimPrefix(file, verbatimPrefix), `\`, "/")
	}
	switch {
	case p.windows && hasDrive(file):
		return rootDrive(file)
	case path.IsAbs(file):
		return file
	case strings.HasPrefix(file, "~"):
		return unknownRoot + "/" + file
	}
	return dir + "/" + file
}

// locate returns a file's name as it is spelled and, if that differs, where it leads.
// It reports whether these are certain.
func (p *place) locate(dir, file string) ([]name, bool) {
	joined := p.join(dir, file)
	names := []name{newName(joined)}
	if strings.Contains(joined, "\x00") || p.windows && ambiguousOnWindows(file) {
		return names, false
	}
	if p.follow == nil {
		return names, true
	}
	if p.windows && hasDrive(joined[1:]) {
		joined = joined[1:]
	}
	target := p.follow(joined)
	if !p.isAbs(target) {
		return names, false
	}
	if followed := newName(p.join(dir, target)); !slices.Equal(followed.parts, names[0].parts) {
		names = append(names, followed)
	}
	return names, true
}

// ambiguousOnWindows finds a colon that names a stream or a drive's own directory, and
// a tilde, which may be in the short name of a hidden file.
func ambiguousOnWindows(file string) bool {
	file = strings.TrimPrefix(file, verbatimPrefix)
	if hasDrive(file) {
		file = file[len("C:"):]
	}
	return strings.ContainsAny(file, ":~")
}

// sessionNames returns the spellings of the session's directory.
func (p *place) sessionNames() []name {
	if p.cwds == nil {
		p.cwds, _ = p.locate(p.cwd, ".")
	}
	return p.cwds
}
