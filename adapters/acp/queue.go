package acp

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// The bounds of one session's queue of facts that are not on record yet.
const (
	maxQueuedJobs  = 2048
	maxQueuedBytes = 2 * MaxLineBytes
)

var errQueueFull = errors.New("the log is unreachable, and too much is waiting to be recorded")

// job is a command that waits for the log. A session's jobs run in order, and
// each is tried until it is recorded or refused.
type job struct {
	command fsm.Command
	actor   fsm.Actor
	trace   string
	key     string
	// line, if set, waits for the job.
	line *line
	size int
	// done, if set, is told the result, unless the job was discarded.
	done      func(fsm.Decision, error)
	queuedAt  time.Time
	discarded bool
	// spares is the last arrival among the requests that the end of a turn leaves open.
	spares int
	// after is a job of another link's that goes first, and waiting has the links
	// that wait for this one.
	after    *job
	waiting  []*link
	finished bool
}

type queue struct {
	jobs  []*job
	bytes int
	// While the queue is full, reports are merged and only the newest change of
	// turn is kept.
	spilledReport, spilledTurn *job
}

func (q *queue) full() bool { return len(q.jobs) >= maxQueuedJobs || q.bytes >= maxQueuedBytes }

// offer queues a fact, or keeps its gist if the queue is full. Results of sets
// are always queued, since there are no more of them than sets were let through.
func (l *link) offer(j *job) {
	switch c := j.command.(type) {
	case fsm.CancelTurn, fsm.EndTurn, fsm.Close:
		l.closeRequests(j)
	case fsm.Report:
		if l.full() && l.spilledReport != nil {
			j.command = overlay(l.spilledReport.command.(fsm.Report), c)
		}
	}
	if j.line = l.unlessStalled(j.line); !l.full() {
		l.enqueue(j)
		return
	}
	switch j.line = nil; j.command.(type) {
	case fsm.Report:
		l.spilledReport = j
	case fsm.StartTurn, fsm.CancelTurn, fsm.EndTurn:
		l.spilledTurn = j
	case fsm.ReportActivity:
		l.logger.Warn("an activity was not recorded", "session", l.id, "error", errQueueFull)
	default:
		l.enqueue(j)
	}
}

func (l *link) enqueue(j *job) {
	l.unspill()
	if j.line != nil && j.line.gone {
		j.line = nil
	}
	if j.line != nil {
		j.line.jobs++
	}
	j.queuedAt = l.now()
	l.jobs, l.bytes = append(l.jobs, j), l.bytes+j.size
	l.wake(l)
}

func (l *link) unspill() {
	for _, spilled := range []**job{&l.spilledReport, &l.spilledTurn} {
		if j := *spilled; j != nil {
			*spilled, j.queuedAt = nil, l.now()
			l.jobs = append(l.jobs, j)
		}
	}
}

func (l *link) jumpQueue(jobs []*job) {
	for _, j := range jobs {
		j.queuedAt, l.bytes = l.now(), l.bytes+j.size
	}
	l.jobs, l.ahead = append(jobs, l.jobs...), nil
	l.wake(l)
}

// discard has jobs skipped. One that is under way may still be recorded.
func (l *link) discard(jobs ...*job) {
	for _, j := range jobs {
		if j != nil {
			j.discarded, l.ahead = true, nil
		}
	}
}

// stalled reports whether the log has already kept the queue waiting too long.
func (l *link) stalled() bool {
	return len(l.jobs) > 0 && l.now().Sub(l.jobs[0].queuedAt) >= logPatience
}

// unlessStalled returns a line that should wait for its job. Once the log is known
// to be late, another second for each line would only slow the stream.
func (l *link) unlessStalled(ln *line) *line {
	if l.stalled() {
		return nil
	}
	return ln
}

// behind reports whether a line has facts that are not on record.
func (l *link) behind(ln *line) bool { return ln.jobs > 0 || l.stalled() }

// queued reports whether a command of some type is waiting.
func queued[C fsm.Command](l *link) bool {
	return slices.ContainsFunc(l.jobs, func(j *job) bool { _, ok := j.command.(C); return ok })
}

// next returns the job to run and the epoch to run it in, or nil if there is none.
func (l *link) next() (*job, uint64) {
	for len(l.jobs) > 0 {
		switch j := l.jobs[0]; c := j.command.(type) {
		case fsm.Attach:
			if j.after != nil && !j.after.finished {
				return nil, 0
			}
			j.command = l.following(c)
			return j, 0
		case fsm.Detach:
			c.Epoch, c.Unrecorded = l.epoch, l.dropped
			if c.Epoch != 0 {
				j.command = c
				return j, 0
			}
			l.finish(j, fsm.Decision{}, nil)
		default:
			if !j.discarded && l.lost == nil {
				return j, l.epoch
			}
			l.finish(j, fsm.Decision{}, l.lost)
		}
	}
	return nil, 0
}

// following says that the facts of this link's epoch are on record before an attachment.
func (l *link) following(attach fsm.Attach) fsm.Attach {
	if !l.dropped {
		attach.Follows = l.epoch
	}
	return attach
}

// fenced takes the state that a job was fenced by, and reports whether the job
// stays queued behind a new attachment.
func (l *link) fenced(state fsm.State) bool {
	l.see(state)
	switch {
	case l.holds() && !l.ended:
		l.checkStanding()
	case l.lost == nil && !l.resuming() && l.state.Phase == fsm.Detached && l.state.Link.Epoch == l.epoch:
		// A load or the end is queued, but what precedes it decides what is restored.
		l.resume(nil)
	}
	return l.resuming()
}

func (l *link) resuming() bool {
	attach, _ := l.jobs[0].command.(fsm.Attach)
	return attach.Resume != 0
}

// finish takes the result of a job.
func (l *link) finish(j *job, result fsm.Decision, err error) {
	l.jobs, l.bytes = slices.DeleteFunc(l.jobs, func(other *job) bool { return other == j }), l.bytes-j.size
	if l.ahead = nil; !l.full() {
		l.unspill()
	}
	l.see(result.State)
	j.finished, j.after = true, nil
	for _, other := range j.waiting {
		l.wake(other)
	}
	switch j.command.(type) {
	case fsm.Report, fsm.SetResult:
		l.dropped = l.dropped || err != nil
	}
	switch {
	case j.discarded:
	case j.done != nil:
		j.done(result, err)
	case err != nil && l.lost == nil && !errors.Is(err, fsm.ErrNoSession) && !errors.Is(err, fsm.ErrFenced):
		l.logger.Warn("a fact was not recorded", "session", l.id, "error", err)
	}
	if ln := j.line; ln != nil && !ln.gone {
		if ln.jobs--; ln.jobs == 0 {
			l.pass(ln)
		}
	}
	l.reconcile()
}

// retired reports whether the link has nothing more to do, and then forgets it.
func (l *link) retired() bool {
	closed := l.thread.shut() && len(l.prompts) == 0 && len(l.requests) == 0
	if len(l.jobs) > 0 || !l.ended && !closed {
		return false
	}
	delete(l.links, l.id)
	l.ended = true
	return true
}

// unrecorded says what the queue still holds, the changes of settings first.
func (l *link) unrecorded() string {
	l.unspill()
	values, others := map[string]string{}, map[string]bool{}
	for _, j := range l.jobs {
		var report fsm.Report
		switch c := j.command.(type) {
		case fsm.RelaySet:
			report.Options = []fsm.OptionValue{{Setting: c.Setting, Value: c.Value}}
		case fsm.SetResult:
			report = c.Report
		case fsm.Report:
			report = c
		default:
			others[c.CommandName()] = true
		}
		for _, v := range valuesOf(report) {
			values[v.Setting] = v.Value
		}
	}
	var facts []string
	for _, setting := range slices.Sorted(maps.Keys(values)) {
		if values[setting] != l.state.Setting(setting).Value {
			facts = append(facts, fmt.Sprintf("%.80s %.80q", setting, values[setting]))
		}
	}
	return strings.Join(append(facts, slices.Sorted(maps.Keys(others))...), ", ")
}
