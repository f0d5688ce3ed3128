package turnstile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// exportFormat is the version of the frame around an export's commits.
const exportFormat = 1

// exportFrame is the first line of an export, or its last.
type exportFrame struct {
	Format int        `json:"turnstileExport,omitempty"`
	End    *exportEnd `json:"turnstileExportEnd,omitempty"`
	// Incomplete stands in for End if sessions were damaged, so that no reader takes
	// the export for a whole one.
	Incomplete *exportEnd `json:"turnstileExportIncomplete,omitempty"`
}

type exportEnd struct {
	Commits int                  `json:"commits"`
	Damaged []projections.Damage `json:"damaged,omitempty"`
}

// Export writes a backup of the log, which [Host.Restore] reads. It holds every
// write that finished before the call, and other hosts may go on writing.
//
// The backup is lines of JSON, each in one call of Write: {"turnstileExport":1},
// the commits as they are stored and in the log's order, and a last line that
// counts them. After an error that line is missing. A commit of a later format
// is refused with [ErrTooOld], since part of it could be lost.
//
// A damaged session is written up to its damage, and all others whole. The error then
// matches [eventlog.ErrCorrupt], and it and another last line name those sessions.
func (h *Host) Export(ctx context.Context, w io.Writer, options ...ScanOption) (Progress, error) {
	e := exporter{out: w, tally: newScan(options), seen: versions{}, damaged: map[string]projections.Damage{}}
	damaged, err := e.run(func(after eventlog.Position) iter.Seq2[eventlog.Commit, error] { return h.commits(ctx, after) })
	if err != nil {
		return e.tally.Progress, fmt.Errorf("export: %w", err)
	}
	return e.tally.Progress, corruption.LeftOut("export", damaged)
}

// exporter is one call of Export.
type exporter struct {
	out      io.Writer
	tally    *scan
	seen     versions
	damaged  map[string]projections.Damage
	position eventlog.Position
}

func (e *exporter) run(commits func(after eventlog.Position) iter.Seq2[eventlog.Commit, error]) ([]projections.Damage, error) {
	frames := json.NewEncoder(e.out)
	if err := frames.Encode(exportFrame{Format: exportFormat}); err != nil {
		return nil, err
	}
	err := e.copy(commits(0))
	if err == nil && len(e.damaged) > 0 {
		// A purge that overtakes a reader looks like damage until its tombstone is read.
		err = e.copy(commits(e.position))
	}
	if err != nil {
		return nil, err
	}
	end := &exportEnd{Commits: e.tally.Commits}
	if len(e.damaged) == 0 {
		return nil, frames.Encode(exportFrame{End: end})
	}
	end.Damaged = slices.SortedFunc(maps.Values(e.damaged), func(a, b projections.Damage) int { return cmp.Compare(a.Position, b.Position) })
	return end.Damaged, frames.Encode(exportFrame{Incomplete: end})
}

func (e *exporter) copy(commits iter.Seq2[eventlog.Commit, error]) error {
	for commit, err := range commits {
		e.position = max(e.position, commit.Position)
		if damage, ok := errors.AsType[*eventlog.CorruptError](err); ok {
			e.setAside(damage.Session, damage.Position, fmt.Sprint(damage.Cause))
			continue
		}
		if err == nil {
			err = e.write(commit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) write(commit eventlog.Commit) error {
	if _, damaged := e.damaged[commit.Session]; damaged && !states.IsTombstone(commit) {
		return nil
	}
	// What could not be restored should show now, not when the backup is needed.
	if err := e.seen.follow(commit); errors.Is(err, eventlog.ErrCorrupt) {
		e.setAside(commit.Session, commit.Position, corruption.Cause(err))
		return nil
	} else if err != nil {
		return err
	}
	delete(e.damaged, commit.Session)
	line, err := eventlog.Encode(commit)
	if err != nil {
		return err
	}
	if _, err := e.out.Write(append(line, '\n')); err != nil {
		return err
	}
	e.tally.commit(len(commit.Records), len(e.seen))
	return nil
}

func (e *exporter) setAside(session string, position eventlog.Position, cause string) {
	if _, known := e.damaged[session]; !known {
		session = strings.Clone(session)
		e.damaged[session] = projections.Damage{Session: session, Position: position, Cause: cause}
	}
}

// versions holds the newest version of each session in a sequence of commits.
type versions map[string]uint64

// follow checks that a commit is the next of its session, and that this release
// can copy it whole.
func (v versions) follow(commit eventlog.Commit) error {
	if commit.Format > eventlog.Format {
		return fmt.Errorf("%w: version %d of session %q is in format %d, and this release knows %d; upgrade it",
			ErrTooOld, commit.Version, commit.Session, commit.Format, eventlog.Format)
	}
	events, err := codec.Events(commit, v[commit.Session])
	if err != nil {
		return err
	}
	v[strings.Clone(commit.Session)] = events[len(events)-1].Version
	return nil
}
