package audit

import (
	"slices"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// A queue is full at either of these.
const (
	queueRows  = 8192
	queueBytes = 8 << 20
)

// entry is a row on its way out.
type entry struct {
	row projections.AuditRow
	// ruling is set in a replay.
	ruling fsm.Ruling

	session *session
	// position and version are those of the event that the row begins with.
	position eventlog.Position
	version  uint64
	progress progress
	// last is the version of the last event about a request that has no end in the log.
	last uint64
}

// ready reports whether nothing more is to be read for the entry.
func (e *entry) ready() bool {
	return e.progress.ended() || e.progress.version == e.last || e.session.leftOut
}

func (e *entry) bytes() int { return len(e.row.Title) + len(e.row.Command) }

// queue holds entries in order, until all before them are ready too.
type queue struct {
	entries []*entry
	bytes   int
	// waiting holds the entries that are not ready.
	waiting map[*session][]*entry
}

func (q *queue) full() bool { return len(q.entries) > queueRows || q.bytes > queueBytes }

func (q *queue) push(e *entry) {
	q.entries = append(q.entries, e)
	q.bytes += e.bytes()
	if !e.ready() {
		q.waiting[e.session] = append(q.waiting[e.session], e)
	}
}

func (q *queue) pop() *entry {
	e := q.entries[0]
	q.entries[0] = nil
	q.entries = q.entries[1:]
	q.bytes -= e.bytes()
	if e.session.leftOut {
		delete(q.waiting, e.session)
	}
	return e
}

// apply passes an event to the entries that wait for it. To pass it again changes nothing.
func (q *queue) apply(s *session, event fsm.Event) {
	c, changes := changeBy(event)
	if !changes {
		return
	}
	for _, e := range q.waiting[s] {
		if e.progress.take(c) {
			e.row.Apply(event)
		}
	}
	if left := slices.DeleteFunc(q.waiting[s], (*entry).ready); len(left) > 0 {
		q.waiting[s] = left
	} else {
		delete(q.waiting, s)
	}
}
