package hunks

import "slices"

// contextLines is how many unchanged lines stand on each side of a change.
const contextLines = 3

// addContext spends the room that changed lines have left on the lines around them,
// nearest first. Runs that come to touch give room back, which the later rounds use.
func addContext(files []*file, room int) {
	for range 2 * contextLines {
		for _, f := range files {
			for i := range f.runs {
				room -= f.growUp(i, room)
				room -= f.growDown(i, room)
			}
		}
	}
}

// growUp gives a run the line before it if that fits, and returns the room that it took.
func (f *file) growUp(i, room int) int {
	r := &f.runs[i]
	if r.before == "" || r.leading == contextLines || i > 0 && f.runs[i-1].end == r.start {
		return 0
	}
	l, start := line{Kept, lastLine(r.before)}, r.start.past(Kept, -1)
	size := l.bytes()
	if i > 0 && f.runs[i-1].end == start {
		size -= start.hunkBytes()
	}
	if size > room {
		return 0
	}
	r.lines = slices.Insert(r.lines, 0, l)
	r.start, r.before = start, r.before[:len(r.before)-len(l.text)]
	r.leading++
	return size
}

// growDown does the same with the line after it.
func (f *file) growDown(i, room int) int {
	r, followed := &f.runs[i], i+1 < len(f.runs)
	if r.after == "" || r.trailing == contextLines || followed && f.runs[i+1].start == r.end {
		return 0
	}
	l, end := line{Kept, firstLine(r.after)}, r.end.past(Kept, 1)
	size := l.bytes()
	if followed && f.runs[i+1].start == end {
		size -= end.hunkBytes()
	}
	if size > room {
		return 0
	}
	r.lines = append(r.lines, l)
	r.end, r.after = end, r.after[len(l.text):]
	r.trailing++
	return size
}
