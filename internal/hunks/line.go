package hunks

import "strings"

// place is the numbers of the next line in the old and the new text.
type place struct{ old, new int }

// past returns the place after n lines with a mark.
func (p place) past(mark rune, n int) place {
	if mark != Added {
		p.old += n
	}
	if mark != Removed {
		p.new += n
	}
	return p
}

// hunkBytes is what it takes to start a hunk here.
func (p place) hunkBytes() int {
	return len(`{"oldStart":,"newStart":,"lines":[]},`) + digits(p.old) + digits(p.new)
}

func digits(n int) int {
	count := 1
	for ; n >= 10; n /= 10 {
		count++
	}
	return count
}

// line is a line of a hunk, with its ending.
type line struct {
	mark rune
	text string
}

// bytes is what the line takes in a list of JSON.
func (l line) bytes() int {
	size := len(`"+",`) + len(l.text)
	for _, r := range l.text {
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			size++
		case r < ' ' || r == '\u2028' || r == '\u2029':
			size += len("u0000")
		}
	}
	return size
}

func countLines(text string) int {
	count := strings.Count(text, "\n")
	if text != "" && !strings.HasSuffix(text, "\n") {
		count++
	}
	return count
}

func firstLine(text string) string {
	if end := strings.IndexByte(text, '\n'); end >= 0 {
		return text[:end+1]
	}
	return text
}

func lastLine(text string) string {
	return text[strings.LastIndexByte(strings.TrimSuffix(text, "\n"), '\n')+1:]
}
