package hunks

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// maxComparedLines bounds the time and memory that one request takes.
const maxComparedLines = 500_000

// edit replaces some lines with others.
type edit struct {
	at             place
	removed, added string
	// before and after are the unchanged lines up to the neighbouring edits.
	before, after string
}

// comparer compares the files of one request.
type comparer struct{ linesLeft int }

func newComparer() *comparer { return &comparer{linesLeft: maxComparedLines} }

// compare returns edits that turn one text into the other. If too many lines lie between
// the first change and the last, one edit replaces them all.
func (c *comparer) compare(oldText, newText string) []edit {
	if oldText == newText {
		return nil
	}
	all := trim(oldText, newText)
	count := countLines(all.removed) + countLines(all.added)
	if all.removed == "" || all.added == "" || count > c.linesLeft {
		return []edit{all}
	}
	c.linesLeft -= count

	ids := map[string]rune{}
	a, b := index(all.removed, ids), index(all.added, ids)
	var edits []edit
	for _, d := range differences(a.ids, b.ids, len(ids)) {
		edits = append(edits, edit{
			at:      place{all.at.old + d.Start, all.at.new + d.ReplStart},
			removed: a.slice(d.Start, d.End), added: b.slice(d.ReplStart, d.ReplEnd),
		})
	}
	surround(edits, oldText)
	return edits
}

// trim returns one edit from the first line that differs to the last.
func trim(oldText, newText string) edit {
	start := 0
	for start < min(len(oldText), len(newText)) && oldText[start] == newText[start] {
		start++
	}
	start = strings.LastIndexByte(oldText[:start], '\n') + 1
	before, removed, added := oldText[:start], oldText[start:], newText[start:]
	for removed != "" && added != "" {
		last := lastLine(removed)
		if last != lastLine(added) {
			break
		}
		removed, added = removed[:len(removed)-len(last)], added[:len(added)-len(last)]
	}
	return edit{
		at:      place{1, 1}.past(Kept, countLines(before)),
		removed: removed, added: added, before: before, after: oldText[start+len(removed):],
	}
}

// surround gives edits the unchanged lines between them.
func surround(edits []edit, oldText string) {
	number := 1
	for i := range edits {
		e, length := &edits[i], 0
		for ; number < e.at.old; number++ {
			length += len(firstLine(oldText[length:]))
		}
		e.before = oldText[:length]
		oldText = oldText[length+len(e.removed):]
		e.after = oldText
		number += countLines(e.removed)
		if i > 0 {
			edits[i-1].after = e.before
		}
	}
}

// indexed is a text with a number for each line. Equal lines have the same, so that long
// ones are no slower to compare.
type indexed struct {
	text string
	ids  []rune
	// starts has the offset of each line, and then that of the end.
	starts []int
}

func index(text string, ids map[string]rune) indexed {
	x := indexed{text: text, starts: []int{0}}
	for l := range strings.Lines(text) {
		id, known := ids[l]
		if !known {
			id = rune(len(ids))
			ids[l] = id
		}
		x.ids = append(x.ids, id)
		x.starts = append(x.starts, x.starts[len(x.starts)-1]+len(l))
	}
	return x
}

func (x indexed) slice(from, to int) string { return x.text[x.starts[from]:x.starts[to]] }

// exactUpTo is how many changed lines package lcs searches for. That bounds its time, and
// beyond it the middle of a text counts as replaced.
const exactUpTo = 100

// differences compares the stretches between anchors one by one, if the whole has too many changes.
func differences(a, b []rune, distinct int) []lcs.Diff {
	whole := lcs.DiffRunes(a, b)
	if changed(whole) <= exactUpTo {
		return whole
	}
	var pieces []lcs.Diff
	var from anchor
	for _, to := range append(anchors(a, b, distinct), anchor{len(a), len(b)}) {
		if x, y := a[from.a:to.a], b[from.b:to.b]; !slices.Equal(x, y) {
			for _, d := range lcs.DiffRunes(x, y) {
				pieces = append(pieces, lcs.Diff{Start: from.a + d.Start, End: from.a + d.End, ReplStart: from.b + d.ReplStart, ReplEnd: from.b + d.ReplEnd})
			}
		}
		from = anchor{to.a + 1, to.b + 1}
	}
	if changed(whole) < changed(pieces) {
		return whole
	}
	return pieces
}

func changed(diffs []lcs.Diff) (lines int) {
	for _, d := range diffs {
		lines += d.End - d.Start + d.ReplEnd - d.ReplStart
	}
	return lines
}
