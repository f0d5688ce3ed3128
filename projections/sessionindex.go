package projections

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/turnstile/turnstile/fsm"
)

// sessionIndex keeps sessions in the order of their ids: all, those of each phase, and
// those with each label. Its owner locks it.
type sessionIndex struct {
	all     *btree.BTreeG[*sessionRow]
	byPhase map[fsm.Phase]*btree.BTreeG[*sessionRow]
	// byLabel is one tree for all labels, since there may be one for each session.
	byLabel *btree.BTreeG[labelled]
}

type labelled struct {
	label label
	row   *sessionRow
}

func compareIDs(a, b *sessionRow) int { return strings.Compare(a.id, b.id) }

func compareLabelled(a, b labelled) int {
	if order := cmp.Compare(a.label, b.label); order != 0 {
		return order
	}
	return compareIDs(a.row, b.row)
}

func newTree[T any](compare func(a, b T) int) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(func(a, b T) bool { return compare(a, b) < 0 }, btree.Options{NoLocks: true})
}

func newSessionIndex(rows []*sessionRow) *sessionIndex {
	x := &sessionIndex{all: newTree(compareIDs), byPhase: map[fsm.Phase]*btree.BTreeG[*sessionRow]{}, byLabel: newTree(compareLabelled)}
	slices.SortFunc(rows, compareIDs)
	// Adding in order is quick, but leaves each node half empty. A second round fills them.
	for round := range 2 {
		for i := round; i < len(rows); i += 2 {
			x.add(rows[i])
		}
	}
	return x
}

func (x *sessionIndex) inPhase(phase fsm.Phase) *btree.BTreeG[*sessionRow] {
	if x.byPhase[phase] == nil {
		x.byPhase[phase] = newTree(compareIDs)
	}
	return x.byPhase[phase]
}

// add replaces a row that has the same id, phase and labels.
func (x *sessionIndex) add(row *sessionRow) {
	x.all.Set(row)
	x.inPhase(row.phase()).Set(row)
	x.addLabels(row)
}

func (x *sessionIndex) remove(row *sessionRow) {
	x.all.Delete(row)
	x.inPhase(row.phase()).Delete(row)
	x.removeLabels(row)
}

// update takes a row that has changed, and a copy of what it was.
func (x *sessionIndex) update(row *sessionRow, was sessionRow) {
	if was.phase() != row.phase() {
		x.inPhase(was.phase()).Delete(row)
		x.inPhase(row.phase()).Set(row)
	}
	if was.labels != row.labels {
		x.removeLabels(&sessionRow{id: was.id, labels: was.labels})
		x.addLabels(row)
	}
}

func (x *sessionIndex) addLabels(row *sessionRow) {
	for label := range row.labels.all() {
		x.byLabel.Set(labelled{label, row})
	}
}

func (x *sessionIndex) removeLabels(row *sessionRow) {
	for label := range row.labels.all() {
		x.byLabel.Delete(labelled{label, row})
	}
}

// candidates yields the sessions past an id that have a query's phase and labels. Each
// list skips to where the others are, so the cost is that of the shortest.
func (x *sessionIndex) candidates(query Query, after string) iter.Seq[*sessionRow] {
	lists := x.listsFor(query)
	return func(yield func(*sessionRow) bool) {
		if len(lists) == 1 {
			lists[0].ascend(after+"\x00", yield)
			return
		}
		// The id is that of the session on which the lists are to agree, unless it is done.
		id, done, agreed := after, true, 0
		for i := 0; ; i = (i + 1) % len(lists) {
			row := lists[i].seek(id, done)
			if row == nil {
				return
			}
			if row.id != id {
				id, agreed = row.id, 0
			}
			agreed++
			done = agreed == len(lists)
			if done && !yield(row) {
				return
			}
		}
	}
}

func (x *sessionIndex) listsFor(query Query) []*sessionList {
	var lists []*sessionList
	for key, value := range query.Scope.Complete(query.Labels) {
		// An empty value asks for the sessions without the label, of which there is no list.
		if value != "" {
			lists = append(lists, &sessionList{byLabel: x.byLabel, label: newLabel(key, value)})
		}
	}
	if query.Phase != "" {
		return append(lists, &sessionList{rows: x.inPhase(query.Phase)})
	}
	if lists == nil {
		return []*sessionList{{rows: x.all}}
	}
	return lists
}

// sessionList is the sessions of a tree of rows, or else those with one label.
type sessionList struct {
	rows    *btree.BTreeG[*sessionRow]
	byLabel *btree.BTreeG[labelled]
	label   label
	// pivot spares each seek an allocation.
	pivot sessionRow
}

// ascend visits the sessions at or past an id, until visit returns false.
func (l *sessionList) ascend(id string, visit func(*sessionRow) bool) {
	l.pivot.id = id
	if l.rows != nil {
		l.rows.Ascend(&l.pivot, visit)
		return
	}
	l.byLabel.Ascend(labelled{l.label, &l.pivot}, func(item labelled) bool { return item.label == l.label && visit(item.row) })
}

// seek returns the first session at or past an id, or only past it, or nil.
func (l *sessionList) seek(id string, onlyPast bool) (first *sessionRow) {
	l.ascend(id, func(row *sessionRow) bool {
		if !onlyPast || row.id != id {
			first = row
		}
		return first == nil
	})
	return first
}
