package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/jsonsplit"
	"github.com/turnstile/turnstile/internal/parallel"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/internal/readmodels"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// Errors of [Target.Load].
var (
	ErrBadExport = errors.New("the export is damaged")
	ErrDiverged  = errors.New("the export and the store hold different histories")
)

const (
	// The first inOrderCommits are appended one by one. A disk allows only
	// thousands of those a second, so the rest go in windows of many commits, whose
	// sessions are appended side by side and share their syncs.
	inOrderCommits   = 20_000
	maxWindowCommits = 32_000
	maxWindowBytes   = 32 << 20
	loadConcurrency  = 512

	remedyCut = "what came before is kept, and a whole copy adds the rest"
)

// Sender runs a command of the host's own accord.
type Sender interface {
	Send(ctx context.Context, session string, command fsm.Command) error
}

// Target is a store that an export can be loaded into.
type Target struct {
	Log    eventlog.Log
	States *states.Cache
	// Sender finishes the erasures that an export caught half done.
	Sender Sender
}

// Load appends the commits of an export that the log lacks.
func (t Target) Load(ctx context.Context, export io.Reader, tally *pass.Tally) error {
	head, err := t.Log.Head(ctx)
	if err != nil {
		return err
	}
	l := loader{
		target: t, tally: tally, wasEmpty: head == 0, seen: versions{},
		stored: map[string]*storedSession{}, window: map[string][]eventlog.Commit{},
	}
	err = l.read(ctx, jsonsplit.New(export, maxObjectBytes))
	// What came before a bad line is kept.
	err = cmp.Or(l.flush(ctx), err)
	if err == nil {
		err = l.finish(ctx)
	}
	return errors.Join(err, l.divergence(), l.incompleteness())
}

// loader is one call of Load.
type loader struct {
	target Target
	seen   versions
	stored map[string]*storedSession
	// commits counts those that have been read.
	commits int
	// window holds the commits that wait to be appended, by session.
	window                     map[string][]eventlog.Commit
	windowCommits, windowBytes int

	// mu guards these while a window is appended.
	mu       sync.Mutex
	tally    *pass.Tally
	diverged []string

	// wasEmpty spares looking for each session: the append would find it.
	wasEmpty     bool
	begun, ended bool
	// incomplete holds the sessions that the export has only up to their damage.
	incomplete []projections.Damage
}

// storedSession is what the log holds of a session of the export.
type storedSession struct {
	// known says that the log has been looked at.
	known bool
	// unmatched holds the ids of the commits that the export has yet to reach.
	unmatched []string
	position  eventlog.Position
	erased    bool
	diverged  bool
	damaged   bool
	// leftOut says that the export has some of what was erased.
	leftOut bool
}

func (l *loader) read(ctx context.Context, export *jsonsplit.Splitter) error {
	for last := 0; ; {
		object, line, err := nextObject(export)
		switch {
		case errors.Is(err, io.EOF) && l.ended:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%w: it is cut short after line %d; %s", ErrBadExport, last, remedyCut)
		case err == nil:
			last = line
			err = l.take(object)
		case line == 0:
			line = last + 1
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if l.commits <= inOrderCommits || l.windowCommits >= maxWindowCommits || l.windowBytes >= maxWindowBytes {
			if err := l.flush(ctx); err != nil {
				return err
			}
		}
	}
}

func (l *loader) take(line []byte) error {
	commit, err := eventlog.Decode(line)
	if err == nil && l.begun && !l.ended {
		return l.queue(commit, len(line))
	}
	var frame exportFrame
	_ = json.Unmarshal(line, &frame) // What is no frame leaves it empty.
	end := cmp.Or(frame.End, frame.Incomplete)
	switch {
	case l.ended:
		return fmt.Errorf("%w: there is more after its last line", ErrBadExport)
	case !l.begun && frame.Format > exportFormat:
		return fmt.Errorf("%w: the export is in format %d, and this release knows %d; upgrade it", states.ErrTooOld, frame.Format, exportFormat)
	case !l.begun && frame.Format != exportFormat:
		return fmt.Errorf(`%w: it does not start with the line {"turnstileExport":%d}`, ErrBadExport, exportFormat)
	case !l.begun:
		l.begun = true
	case end == nil:
		return fmt.Errorf("%w: %w", ErrBadExport, err)
	case end.Commits != l.commits:
		return fmt.Errorf("%w: it should have %d commits, and has %d", ErrBadExport, end.Commits, l.commits)
	default:
		l.ended = true
		l.incomplete = end.Damaged
	}
	return nil
}

func (l *loader) queue(commit eventlog.Commit, size int) error {
	err := l.seen.follow(commit)
	if errors.Is(err, eventlog.ErrCorrupt) {
		// It is the file that is damaged, so this must not match ErrCorrupt.
		return fmt.Errorf("%w: %s", ErrBadExport, corruption.Cause(err))
	} else if err != nil {
		return err
	}
	if l.stored[commit.Session] == nil {
		l.stored[strings.Clone(commit.Session)] = &storedSession{known: l.wasEmpty}
	}
	l.window[commit.Session] = append(l.window[commit.Session], commit)
	l.commits++
	l.windowCommits++
	l.windowBytes += size
	return nil
}

// flush appends the window, and empties it.
func (l *loader) flush(ctx context.Context) error {
	defer clear(l.window)
	l.windowCommits, l.windowBytes = 0, 0
	return parallel.Each(ctx, loadConcurrency, slices.Collect(maps.Keys(l.window)), func(ctx context.Context, session string) error {
		stored := l.stored[session]
		if err := stored.lookUp(ctx, l.target.Log, session); err != nil {
			return err
		}
		for _, commit := range l.window[session] {
			if err := l.merge(ctx, stored, commit); err != nil {
				return fmt.Errorf("version %d of session %q: %w", commit.Version, session, err)
			}
		}
		return nil
	})
}

// merge appends a commit, unless the log has it or has gone another way.
func (l *loader) merge(ctx context.Context, stored *storedSession, commit eventlog.Commit) (err error) {
	switch {
	case stored.diverged:
	case stored.erased:
		l.leaveOut(stored, commit)
	case stored.damaged:
		l.diverge(stored, commit)
	case len(stored.unmatched) == 0:
		err = l.append(ctx, stored, commit)
	case stored.unmatched[0] == commit.ID:
		stored.unmatched = stored.unmatched[1:]
	default:
		// A tombstone lands here too: nothing shows that it is of the same session.
		l.diverge(stored, commit)
	}
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.tally.Commit(len(commit.Records), pass.Sessions(l.seen))
	}
	return err
}

func (s *storedSession) lookUp(ctx context.Context, log eventlog.Log, session string) error {
	if s.known {
		return nil
	}
	for commit, err := range log.Read(ctx, session, 0) {
		if errors.Is(err, eventlog.ErrCorrupt) {
			end, err := states.FindEnd(ctx, log, session)
			s.known, s.damaged = true, true
			s.erased = end.Erased != nil
			return err
		}
		if err != nil {
			return err
		}
		s.unmatched = append(s.unmatched, strings.Clone(commit.ID))
		s.position = commit.Position
		s.erased = states.IsTombstone(commit)
	}
	s.known = true
	return nil
}

func (l *loader) append(ctx context.Context, stored *storedSession, commit eventlog.Commit) error {
	position, err := l.target.Log.Append(ctx, commit, stored.position)
	if errors.Is(err, eventlog.ErrConflict) {
		l.diverge(stored, commit)
		return nil
	} else if err != nil {
		return err
	}
	// An export that is taken during an erasure holds both the text and the tombstone.
	stored.erased = states.IsTombstone(commit)
	if stored.erased && stored.position > 0 {
		err = l.target.Sender.Send(ctx, commit.Session, fsm.Erase{})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	stored.position = position
	l.tally.Count.Added += len(commit.Records)
	return err
}

// leaveOut counts an erased session, unless the export too has only its tombstone.
func (l *loader) leaveOut(stored *storedSession, commit eventlog.Commit) {
	if stored.leftOut || states.IsTombstone(commit) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	stored.leftOut = true
	l.tally.Count.Erased++
}

func (l *loader) diverge(stored *storedSession, commit eventlog.Commit) {
	how := fmt.Sprintf("from version %d", commit.Version)
	if states.IsTombstone(commit) {
		how = "erased in the export"
	}
	if stored.damaged {
		how = "damaged in the store"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	stored.diverged = true
	l.diverged = append(l.diverged, fmt.Sprintf("%q (%s)", commit.Session, how))
}

func (l *loader) divergence() error {
	if len(l.diverged) == 0 {
		return nil
	}
	return fmt.Errorf("%w of %s, left as found; an empty namespace takes the whole export", ErrDiverged, corruption.NameSome(l.diverged))
}

func (l *loader) incompleteness() error {
	if len(l.incomplete) == 0 {
		return nil
	}
	remedy := "erase those or accept their earlier state"
	if slices.ContainsFunc(l.incomplete, func(d projections.Damage) bool { return d.Session == fsm.NamespaceID }) {
		remedy = "check the policy and the freezes before agents run, and erase a session or accept its earlier state"
	}
	return fmt.Errorf("%w: it was taken from a damaged store, and lacks the end of %s; all that it holds is restored, so %s",
		ErrBadExport, corruption.Name(l.incomplete), remedy)
}

// finish leaves snapshots and checkpoints, so that the first reader is quick too.
func (l *loader) finish(ctx context.Context) error {
	var long []string
	for session, version := range l.seen {
		if version >= states.SnapshotEvery && !l.stored[session].diverged && !l.stored[session].damaged {
			long = append(long, session)
		}
	}
	if err := l.target.States.TakeSnapshots(ctx, long); err != nil || l.tally.Count.Events < readmodels.CheckpointAfter {
		return err
	}
	// Damage elsewhere in the store is no failure of the load, and every list names it.
	_, err := readmodels.Refresh(ctx, l.target.Log, projections.Config{}, readmodels.BuiltIn()...)
	return err
}
