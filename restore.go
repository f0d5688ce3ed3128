package turnstile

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
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/parallel"
	"github.com/turnstile/turnstile/internal/readmodels"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// Errors of [Host.Restore].
var (
	// ErrBadExport means that a backup is malformed or cut short.
	ErrBadExport = errors.New("the export is damaged")
	// ErrDiverged means that a session has another history than in the backup.
	ErrDiverged = errors.New("the export and the store hold different histories")
)

const (
	// The first restoreInOrder commits are appended one by one. A disk allows only
	// thousands of those a second, so the rest go in windows of many commits, whose
	// sessions are appended side by side and share their syncs.
	restoreInOrder     = 20_000
	restoreWindow      = 32_000
	restoreWindowBytes = 32 << 20
	restoreConcurrency = 512

	remedyCut = "what came before is kept, and a whole copy adds the rest"
)

// Restore appends what [Host.Export] wrote, with the same versions, times, actors
// and commit ids. It does not pass the authorizer. The first 20,000 commits keep
// their order across sessions too; later ones, for speed, only within a session.
//
// Commits that the log already has are skipped, so a restore can be repeated or
// continued. A session that was erased here stays erased. One whose history here
// is another, or is damaged, is left alone: the others are restored, and the error matches
// [ErrDiverged]. On a bad line, what came before is kept and the error matches
// [ErrBadExport]. It also does once an export of damaged sessions has been restored.
func (h *Host) Restore(ctx context.Context, r io.Reader, options ...ScanOption) (Progress, error) {
	ctx, cancel := h.bind(ctx)
	defer cancel()
	work := restorer{
		host: h, tally: newScan(options), seen: versions{},
		targets: map[string]*restoreTarget{}, window: map[string][]eventlog.Commit{},
	}
	head, err := h.log.Head(ctx)
	if work.wasEmpty = head == 0; err == nil {
		err = work.read(ctx, newExportReader(r))
		err = cmp.Or(work.flush(ctx), err)
	}
	if err == nil {
		err = work.finish(ctx)
	}
	if err = errors.Join(err, work.divergence(), work.incompleteness()); err != nil {
		return work.tally.Progress, fmt.Errorf("restore: %w", err)
	}
	return work.tally.Progress, nil
}

// restorer is one call of Restore.
type restorer struct {
	host    *Host
	seen    versions
	targets map[string]*restoreTarget
	// commits counts those that have been read.
	commits int
	// window holds the commits that wait to be appended, by session.
	window                     map[string][]eventlog.Commit
	windowCommits, windowBytes int

	// mu guards these while a window is appended.
	mu       sync.Mutex
	tally    *scan
	diverged []string

	// wasEmpty spares looking for each session: the append would find it.
	wasEmpty     bool
	begun, ended bool
	// incomplete holds the sessions that the export has only up to their damage.
	incomplete []projections.Damage
}

// restoreTarget is what the log holds of a session of the export.
type restoreTarget struct {
	// known says that the log has been looked at.
	known bool
	// unmatched holds the ids of the commits that the export has yet to reach.
	unmatched []string
	position  eventlog.Position
	erased    bool
	diverged  bool
	damaged   bool
}

func (r *restorer) read(ctx context.Context, export *exportReader) error {
	for last := 0; ; {
		value, line, err := export.next()
		switch {
		case errors.Is(err, io.EOF) && r.ended:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%w: it is cut short after line %d; %s", ErrBadExport, last, remedyCut)
		case err == nil:
			last, err = line, r.take(value)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if r.commits <= restoreInOrder || r.windowCommits >= restoreWindow || r.windowBytes >= restoreWindowBytes {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
	}
}

func (r *restorer) take(line []byte) error {
	commit, err := eventlog.Decode(line)
	if err == nil && r.begun && !r.ended {
		return r.queue(commit, len(line))
	}
	var frame exportFrame
	_ = json.Unmarshal(line, &frame) // What is no frame leaves it empty.
	end := cmp.Or(frame.End, frame.Incomplete)
	switch {
	case r.ended:
		return fmt.Errorf("%w: there is more after its last line", ErrBadExport)
	case !r.begun && frame.Format > exportFormat:
		return fmt.Errorf("%w: the export is in format %d, and this release knows %d; upgrade it", ErrTooOld, frame.Format, exportFormat)
	case !r.begun && frame.Format != exportFormat:
		return fmt.Errorf(`%w: it does not start with the line {"turnstileExport":%d}`, ErrBadExport, exportFormat)
	case !r.begun:
		r.begun = true
	case end == nil:
		return fmt.Errorf("%w: %w", ErrBadExport, err)
	case end.Commits != r.commits:
		return fmt.Errorf("%w: it should have %d commits, and has %d", ErrBadExport, end.Commits, r.commits)
	default:
		r.ended, r.incomplete = true, end.Damaged
	}
	return nil
}

func (r *restorer) queue(commit eventlog.Commit, size int) error {
	if err := r.seen.follow(commit); errors.Is(err, eventlog.ErrCorrupt) {
		// It is the file that is damaged, so this must not match ErrCorrupt.
		return fmt.Errorf("%w: %s", ErrBadExport, corruption.Cause(err))
	} else if err != nil {
		return err
	}
	if r.targets[commit.Session] == nil {
		r.targets[strings.Clone(commit.Session)] = &restoreTarget{known: r.wasEmpty}
	}
	r.window[commit.Session] = append(r.window[commit.Session], commit)
	r.commits, r.windowCommits, r.windowBytes = r.commits+1, r.windowCommits+1, r.windowBytes+size
	return nil
}

// flush appends the window, and empties it.
func (r *restorer) flush(ctx context.Context) error {
	defer clear(r.window)
	r.windowCommits, r.windowBytes = 0, 0
	return parallel.Each(ctx, restoreConcurrency, slices.Collect(maps.Keys(r.window)), func(ctx context.Context, session string) error {
		target := r.targets[session]
		if err := target.load(ctx, r.host.log, session); err != nil {
			return err
		}
		for _, commit := range r.window[session] {
			if err := r.restore(ctx, target, commit); err != nil {
				return fmt.Errorf("version %d of session %q: %w", commit.Version, session, err)
			}
		}
		return nil
	})
}

func (r *restorer) restore(ctx context.Context, target *restoreTarget, commit eventlog.Commit) (err error) {
	switch {
	case target.erased || target.diverged:
	case target.damaged:
		r.diverge(target, commit)
	case len(target.unmatched) == 0:
		err = r.append(ctx, target, commit)
	case target.unmatched[0] == commit.ID:
		target.unmatched = target.unmatched[1:]
	default:
		// A tombstone lands here too: nothing shows that it is of the same session.
		r.diverge(target, commit)
	}
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.tally.commit(len(commit.Records), len(r.seen))
	}
	return err
}

func (t *restoreTarget) load(ctx context.Context, log eventlog.Log, session string) error {
	if t.known {
		return nil
	}
	for commit, err := range log.Read(ctx, session, 0) {
		if errors.Is(err, eventlog.ErrCorrupt) {
			end, err := states.FindEnd(ctx, log, session)
			t.known, t.damaged, t.erased = true, true, end.Erased != nil
			return err
		}
		if err != nil {
			return err
		}
		t.unmatched, t.position = append(t.unmatched, strings.Clone(commit.ID)), commit.Position
		t.erased = states.IsTombstone(commit)
	}
	t.known = true
	return nil
}

func (r *restorer) append(ctx context.Context, target *restoreTarget, commit eventlog.Commit) error {
	position, err := r.host.log.Append(ctx, commit, target.position)
	if errors.Is(err, eventlog.ErrConflict) {
		r.diverge(target, commit)
		return nil
	} else if err != nil {
		return err
	}
	// An export that is taken during an erasure holds both the text and the tombstone.
	if target.erased = states.IsTombstone(commit); target.erased && target.position > 0 {
		err = r.host.Session(commit.Session).Erase(ctx, r.host.ownAccord())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	target.position, r.tally.Added = position, r.tally.Added+len(commit.Records)
	return err
}

func (r *restorer) diverge(target *restoreTarget, commit eventlog.Commit) {
	how := fmt.Sprintf("from version %d", commit.Version)
	if states.IsTombstone(commit) {
		how = "erased in the export"
	}
	if target.damaged {
		how = "damaged in the store"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	target.diverged, r.diverged = true, append(r.diverged, fmt.Sprintf("%q (%s)", commit.Session, how))
}

func (r *restorer) divergence() error {
	if len(r.diverged) == 0 {
		return nil
	}
	return fmt.Errorf("%w of %s, left as found; an empty namespace takes the whole export", ErrDiverged, corruption.NameSome(r.diverged))
}

func (r *restorer) incompleteness() error {
	if len(r.incomplete) == 0 {
		return nil
	}
	return fmt.Errorf("%w: it was taken from a damaged store, and lacks the end of %s; all that it holds is restored, so erase those or accept their earlier state",
		ErrBadExport, corruption.Name(r.incomplete))
}

// finish leaves snapshots and checkpoints, so that the first reader is quick too.
func (r *restorer) finish(ctx context.Context) error {
	var long []string
	for session, version := range r.seen {
		if version >= states.SnapshotEvery && !r.targets[session].diverged && !r.targets[session].damaged {
			long = append(long, session)
		}
	}
	if err := r.host.states.TakeSnapshots(ctx, long); err != nil || r.tally.Events < readmodels.CheckpointAfter {
		return err
	}
	// Damage elsewhere in the store is no failure of the restore, and every list names it.
	_, err := readmodels.Refresh(ctx, r.host.log, projections.Config{}, readmodels.BuiltIn(nil)...)
	return err
}
