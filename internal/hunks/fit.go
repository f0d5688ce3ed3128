package hunks

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// run is lines that follow each other.
type run struct {
	start, end place
	lines      []line
	// before and after are the unchanged lines on each side that it does not have.
	before, after string
	// leading and trailing count the lines of context that it has taken from those.
	leading, trailing int
}

// change is an added or removed line. The first and last of an edit know what lies beside them.
type change struct {
	line
	at            place
	before, after string
}

// shareRoom gives changed lines the room, and returns what is left. Files get equal shares,
// and those that want less leave the rest to the others.
func shareRoom(files []*file, room int) int {
	type claim struct {
		file         *file
		wants, taken int
	}
	var claims []claim
	for _, f := range files {
		claims = append(claims, claim{file: f, wants: selectLines(f.edits, room, room).bytes})
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Compare(a.wants, b.wants) })
	for i := range claims {
		claims[i].taken = claims[i].file.take(room / (len(claims) - i))
		room -= claims[i].taken
	}
	// The last files may have had no use for their shares, if their lines are long.
	for _, c := range claims {
		if c.taken < c.wants {
			room += c.taken
			room -= c.file.take(room)
		}
	}
	return room
}

// take keeps the changed lines that fit, and returns their size. Removed lines come first in
// a hunk, and must not crowd out what replaces them.
func (f *file) take(room int) int {
	s := selectLines(f.edits, room, room)
	if s.crowded {
		forAdded := min(selectLines(f.edits, room, 0).bytes, room/2)
		s = selectLines(f.edits, room, room-forAdded-s.runs[0].start.hunkBytes())
	}
	f.runs = s.runs
	return s.bytes
}

// selection is the changed lines that fit in some room.
type selection struct {
	runs  []run
	bytes int
	// crowded says that a line was left out only because of those before it.
	crowded bool
}

// selectLines takes each changed line that still fits. The removed ones get at most forRemoved.
func selectLines(edits []edit, room, forRemoved int) selection {
	var s selection
	for c := range changes(edits) {
		size := c.bytes()
		if c.mark == Removed && size > forRemoved {
			s.crowded = s.crowded || len(s.runs) > 0 && size <= room
			continue
		}
		joins, extra := s.reach(c)
		if s.bytes+extra+size > room {
			s.crowded = s.crowded || len(s.runs) > 0 && size <= room
			if s.crowded && s.bytes+c.at.hunkBytes() > room {
				break
			}
			continue
		}
		s.add(c, joins)
		s.bytes += extra + size
		if c.mark == Removed {
			forRemoved -= size
		}
	}
	return s
}

// reach returns whether a line would join the last run, and what it takes to get to the
// line. A few short unchanged lines take less than a new hunk.
func (s *selection) reach(c change) (joins bool, bytes int) {
	newHunk := c.at.hunkBytes()
	if len(s.runs) == 0 || len(c.before) > newHunk {
		return false, newHunk
	}
	between := countLines(c.before)
	for text := range strings.Lines(c.before) {
		bytes += line{Kept, text}.bytes()
	}
	if s.runs[len(s.runs)-1].end.past(Kept, between) != c.at || between > 2*contextLines || bytes > newHunk {
		return false, newHunk
	}
	return true, bytes
}

func (s *selection) add(c change, joins bool) {
	if !joins {
		s.runs = append(s.runs, run{start: c.at, before: c.before})
		c.before = ""
	}
	r := &s.runs[len(s.runs)-1]
	for text := range strings.Lines(c.before) {
		r.lines = append(r.lines, line{Kept, text})
	}
	r.lines = append(r.lines, c.line)
	r.end, r.after = c.at.past(c.mark, 1), c.after
}

// changes yields the lines of edits one at a time, since there may be millions.
func changes(edits []edit) iter.Seq[change] {
	return func(yield func(change) bool) {
		for _, e := range edits {
			c := change{at: e.at, before: e.before}
			left := len(e.removed) + len(e.added)
			for _, side := range []line{{Removed, e.removed}, {Added, e.added}} {
				for text := range strings.Lines(side.text) {
					c.line = line{side.mark, text}
					left -= len(text)
					if left == 0 {
						c.after = e.after
					}
					if !yield(c) {
						return
					}
					c = change{at: c.at.past(c.mark, 1)}
				}
			}
		}
	}
}
