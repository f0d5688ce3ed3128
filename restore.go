package turnstile

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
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
	// maxExportLine leaves room for a commit whose characters have been escaped.
	maxExportLine = 8 * eventlog.MaxCommitBytes
	// maxNamedSessions bounds how many sessions one error names.
	maxNamedSessions = 10
)

// Restore appends what [Host.Export] wrote, in the same order and with the same
// versions, times, actors and commit ids. It does not pass the authorizer.
//
// Commits that the log already has are skipped, so a restore can be repeated or
// continued. A session that was erased here stays erased. One whose history here
// is another is left alone: the others are restored, and the error matches
// [ErrDiverged]. On a bad line, what came before is kept and the error matches
// [ErrBadExport].
func (h *Host) Restore(ctx context.Context, r io.Reader, options ...ScanOption) (Progress, error) {
	ctx, cancel := h.bind(ctx)
	defer cancel()
	work := restorer{host: h, tally: newScan(options), seen: versions{}, targets: map[string]*restoreTarget{}}
	head, err := h.log.Head(ctx)
	if work.wasEmpty = head == 0; err == nil {
		err = work.read(ctx, r)
	}
	if err == nil {
		err = work.finish(ctx)
	}
	if err = errors.Join(err, work.divergence()); err != nil {
		return work.tally.Progress, fmt.Errorf("restore: %w", err)
	}
	return work.tally.Progress, nil
}

// restorer is one call of Restore.
type restorer struct {
	host     *Host
	tally    *scan
	seen     versions
	targets  map[string]*restoreTarget
	diverged []string

	// wasEmpty spares looking for each session: the append would find it.
	wasEmpty     bool
	begun, ended bool
}

// restoreTarget is what the log holds of a session of the export.
type restoreTarget struct {
	// unmatched holds the ids of the commits that the export has yet to reach.
	unmatched []string
	position  eventlog.Position
	erased    bool
	diverged  bool
}

func (r *restorer) read(ctx context.Context, source io.Reader) error {
	lines := bufio.NewScanner(source)
	lines.Buffer(nil, maxExportLine)
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		if err := r.take(ctx, line); err != nil {
			// A failed read also ends in half a line, and is the better explanation.
			return errors.Join(lines.Err(), fmt.Errorf("line %d: %w", number, err))
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d: %w: the line is over the limit of %d bytes", number, ErrBadExport, maxExportLine)
	case err != nil:
		return err
	case !r.ended:
		return fmt.Errorf("%w: it is cut short after line %d; what came before is kept, and a whole copy adds the rest", ErrBadExport, number-1)
	}
	return nil
}

func (r *restorer) take(ctx context.Context, line []byte) error {
	commit, err := eventlog.Decode(line)
	if err == nil && r.begun && !r.ended {
		return r.restore(ctx, commit)
	}
	var frame exportFrame
	isJSON := json.Unmarshal(line, &frame) == nil
	switch {
	case r.ended:
		return fmt.Errorf("%w: there is more after its last line", ErrBadExport)
	case !r.begun && frame.Format > exportFormat:
		return fmt.Errorf("%w: the export is in format %d, and this release knows %d; upgrade it", ErrTooOld, frame.Format, exportFormat)
	case !r.begun && frame.Format != exportFormat:
		return fmt.Errorf(`%w: it does not start with the line {"turnstileExport":%d}`, ErrBadExport, exportFormat)
	case !r.begun:
		r.begun = true
	case !isJSON:
		return fmt.Errorf("%w: the line is cut short or is not JSON; what came before is kept, and a whole copy adds the rest", ErrBadExport)
	case frame.End == nil:
		return fmt.Errorf("%w: %w", ErrBadExport, err)
	case frame.End.Commits != r.tally.Commits:
		return fmt.Errorf("%w: it should have %d commits, and has %d", ErrBadExport, frame.End.Commits, r.tally.Commits)
	default:
		r.ended = true
	}
	return nil
}

func (r *restorer) restore(ctx context.Context, commit eventlog.Commit) error {
	tombstone, err := r.seen.follow(commit)
	if errors.Is(err, eventlog.ErrCorrupt) {
		// It is the file that is damaged, so this must not match ErrCorrupt.
		return fmt.Errorf("%w: %s", ErrBadExport, withoutKind(err, eventlog.ErrCorrupt))
	} else if err != nil {
		return err
	}
	target, err := r.target(ctx, commit.Session)
	switch {
	case err != nil:
		return err
	case target.erased || target.diverged:
	case len(target.unmatched) == 0:
		err = r.append(ctx, target, commit, tombstone)
	case target.unmatched[0] == commit.ID:
		target.unmatched = target.unmatched[1:]
	default:
		// A tombstone lands here too: nothing shows that it is of the same session.
		r.diverge(target, commit, tombstone)
	}
	if err == nil {
		r.tally.commit(len(commit.Records), len(r.seen))
	}
	return err
}

func (r *restorer) target(ctx context.Context, session string) (*restoreTarget, error) {
	if target := r.targets[session]; target != nil {
		return target, nil
	}
	target := &restoreTarget{}
	if r.targets[strings.Clone(session)] = target; r.wasEmpty {
		return target, nil
	}
	for commit, err := range r.host.log.Read(ctx, session, 0) {
		if err != nil {
			return nil, err
		}
		target.unmatched, target.position = append(target.unmatched, strings.Clone(commit.ID)), commit.Position
		target.erased = isTombstone(commit)
	}
	return target, nil
}

func (r *restorer) append(ctx context.Context, target *restoreTarget, commit eventlog.Commit, tombstone bool) error {
	position, err := r.host.log.Append(ctx, commit, target.position)
	if errors.Is(err, eventlog.ErrConflict) {
		r.diverge(target, commit, tombstone)
		return nil
	} else if err != nil {
		return err
	}
	// An export that is taken during an erasure holds both the text and the tombstone.
	if tombstone && target.position > 0 {
		err = r.host.Session(commit.Session).Erase(ctx, r.host.ownAccord())
	}
	target.position, target.erased = position, tombstone
	r.tally.Added += len(commit.Records)
	return err
}

func (r *restorer) diverge(target *restoreTarget, commit eventlog.Commit, tombstone bool) {
	how := fmt.Sprintf("from version %d", commit.Version)
	if tombstone {
		how = "erased in the export"
	}
	target.diverged, r.diverged = true, append(r.diverged, fmt.Sprintf("%q (%s)", commit.Session, how))
}

func (r *restorer) divergence() error {
	if len(r.diverged) == 0 {
		return nil
	}
	names := strings.Join(r.diverged[:min(len(r.diverged), maxNamedSessions)], ", ")
	if more := len(r.diverged) - maxNamedSessions; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Errorf("%w of %s, left as found; an empty namespace takes the whole export", ErrDiverged, names)
}

// finish leaves snapshots and checkpoints, so that the first reader is quick too.
func (r *restorer) finish(ctx context.Context) error {
	var long []string
	for session, version := range r.seen {
		if version >= snapshotEvery && !r.targets[session].diverged {
			long = append(long, session)
		}
	}
	if err := r.host.takeSnapshots(ctx, long); err != nil || r.tally.Events < checkpointAfter {
		return err
	}
	return r.host.refresh(ctx, projections.Config{}, builtinViews()...)
}

func isTombstone(commit eventlog.Commit) bool {
	return commit.Records[len(commit.Records)-1].Type == fsm.SessionErased{}.EventType()
}

// withoutKind returns the words that an error adds to the sentinel that it wraps.
func withoutKind(err, kind error) string { return strings.TrimPrefix(err.Error(), kind.Error()+": ") }
