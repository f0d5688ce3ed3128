package hunks

import (
	"strings"
	"unicode/utf8"
)

// file is a diff on its way to being an [Item].
type file struct {
	// whole has the path and the counts.
	whole Item
	edits []edit
	// runs are the lines that have been given room.
	runs []run
}

// newFile takes its lines from the redacted diff alone. Redaction can hide a change, so the
// original has a say in the counts.
func newFile(c *comparer, redacted, original diff) *file {
	oldText, newText := decode(redacted.oldText), decode(redacted.newText)
	f := &file{
		whole: Item{Type: Type, Path: decode(redacted.path), OldLines: countLines(oldText), NewLines: countLines(newText)},
		edits: c.compare(oldText, newText),
	}
	f.countAtLeast(f.edits)
	if original != redacted {
		realOld, realNew := decode(original.oldText), decode(original.newText)
		if realOld != oldText || realNew != newText {
			f.countAtLeast(c.compare(realOld, realNew))
		}
		newText = realNew
	}
	// Bytes that are not UTF-8 all decode to one character, so texts that differ may look equal.
	if f.whole.Added+f.whole.Removed == 0 && original.oldText != original.newText && strings.ContainsRune(newText, utf8.RuneError) {
		f.whole.Added, f.whole.Removed = 1, 1
	}
	return f
}

func (f *file) countAtLeast(edits []edit) {
	added, removed := 0, 0
	for _, e := range edits {
		added += countLines(e.added)
		removed += countLines(e.removed)
	}
	f.whole.Added, f.whole.Removed = max(f.whole.Added, added), max(f.whole.Removed, removed)
}

// item joins the runs that touch into hunks.
func (f *file) item() Item {
	item := f.whole
	item.Hunks, item.Omitted = []Hunk{}, item.Added+item.Removed
	for i, r := range f.runs {
		if i == 0 || f.runs[i-1].end != r.start {
			item.Hunks = append(item.Hunks, Hunk{OldStart: r.start.old, NewStart: r.start.new})
		}
		hunk := &item.Hunks[len(item.Hunks)-1]
		for _, l := range r.lines {
			hunk.Lines = append(hunk.Lines, string(l.mark)+l.text)
			if l.mark != Kept {
				item.Omitted--
			}
		}
	}
	return item
}
