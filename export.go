package turnstile

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/codec"
)

// exportFormat is the version of the frame around an export's commits.
const exportFormat = 1

// exportFrame is the first line of an export, or its last.
type exportFrame struct {
	Format int        `json:"turnstileExport,omitempty"`
	End    *exportEnd `json:"turnstileExportEnd,omitempty"`
}

type exportEnd struct {
	Commits int `json:"commits"`
}

// Export writes a backup of the log, which [Host.Restore] reads. It holds every
// write that finished before the call, and other hosts may go on writing.
//
// The backup is lines of JSON, each in one call of Write: {"turnstileExport":1},
// the commits as they are stored and in the log's order, and a last line that
// counts them. After an error that line is missing. A commit of a later format
// is refused with [ErrTooOld], since part of it could be lost.
func (h *Host) Export(ctx context.Context, w io.Writer, options ...ScanOption) (Progress, error) {
	tally := newScan(options)
	if err := h.export(ctx, w, tally); err != nil {
		return tally.Progress, fmt.Errorf("export: %w", err)
	}
	return tally.Progress, nil
}

func (h *Host) export(ctx context.Context, w io.Writer, tally *scan) error {
	frames := json.NewEncoder(w)
	if err := frames.Encode(exportFrame{Format: exportFormat}); err != nil {
		return err
	}
	seen := versions{}
	for commit, err := range h.commits(ctx, 0) {
		var line []byte
		if err == nil {
			// A backup that cannot be restored should fail now, not when it is needed.
			err = seen.follow(commit)
		}
		if err == nil {
			line, err = eventlog.Encode(commit)
		}
		if err == nil {
			_, err = w.Write(append(line, '\n'))
		}
		if err != nil {
			return err
		}
		tally.commit(len(commit.Records), len(seen))
	}
	return frames.Encode(exportFrame{End: &exportEnd{Commits: tally.Commits}})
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
