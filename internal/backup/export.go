// Package backup writes a log's commits as an export, and loads one into a log.
//
// An export is JSON objects: a first frame, the commits as they are stored, and a last
// frame that counts them, so that one that is cut short cannot pass for a whole one.
// Loading only ever adds to a session the rest of the same history. It can be repeated,
// and what it has appended before an error is kept.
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

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/pass"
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

// Export writes the commits of a pass. It returns the sessions that it could write only
// up to their damage.
func Export(ctx context.Context, log pass.Reader, out io.Writer, tally *pass.Tally) ([]projections.Damage, error) {
	e := exporter{log: log, out: out, tally: tally, seen: versions{}, damaged: map[string]projections.Damage{}}
	return e.run(ctx)
}

// exporter is one call of Export.
type exporter struct {
	log      pass.Reader
	out      io.Writer
	tally    *pass.Tally
	seen     versions
	damaged  map[string]projections.Damage
	position eventlog.Position
}

func (e *exporter) run(ctx context.Context) ([]projections.Damage, error) {
	frames := json.NewEncoder(e.out)
	if err := frames.Encode(exportFrame{Format: exportFormat}); err != nil {
		return nil, err
	}
	err := e.copy(ctx)
	if err == nil && len(e.damaged) > 0 {
		// A purge that overtakes a reader looks like damage until its tombstone is read.
		err = e.copy(ctx)
	}
	if err != nil {
		return nil, err
	}
	end := &exportEnd{Commits: e.tally.Count.Commits}
	if len(e.damaged) == 0 {
		return nil, frames.Encode(exportFrame{End: end})
	}
	end.Damaged = slices.SortedFunc(maps.Values(e.damaged), func(a, b projections.Damage) int { return cmp.Compare(a.Position, b.Position) })
	return end.Damaged, frames.Encode(exportFrame{Incomplete: end})
}

// copy goes on from where the last copy ended.
func (e *exporter) copy(ctx context.Context) error {
	for commit, err := range e.log.Commits(ctx, e.position) {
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
	// What could not be loaded should show now, not when the backup is needed.
	err := e.seen.follow(commit)
	if errors.Is(err, eventlog.ErrCorrupt) {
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
	e.tally.Commit(len(commit.Records), pass.Sessions(e.seen))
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
			states.ErrTooOld, commit.Version, commit.Session, commit.Format, eventlog.Format)
	}
	events, err := codec.Events(commit, v[commit.Session])
	if err != nil {
		return err
	}
	v[strings.Clone(commit.Session)] = events[len(events)-1].Version
	return nil
}
