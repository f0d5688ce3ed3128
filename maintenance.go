package turnstile

import (
	"context"
	"fmt"
	"io"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/backup"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/rebuild"
	"github.com/turnstile/turnstile/internal/verify"
)

// Errors of [Host.Restore].
var (
	// ErrBadExport means that a backup is malformed or cut short.
	ErrBadExport = backup.ErrBadExport
	// ErrDiverged means that a session has another history than in the backup.
	ErrDiverged = backup.ErrDiverged
)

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
	tally := newTally(options)
	damaged, err := backup.Export(ctx, h.reader(), w, tally)
	if err != nil {
		return Progress(tally.Count), fmt.Errorf("export: %w", err)
	}
	return Progress(tally.Count), corruption.LeftOut("export", damaged)
}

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
	tally := newTally(options)
	target := backup.Target{Log: h.log, States: h.states, Sender: ownSender{h}}
	if err := target.Load(ctx, r, tally); err != nil {
		return Progress(tally.Count), fmt.Errorf("restore: %w", err)
	}
	return Progress(tally.Count), nil
}

// Verification is what [Host.Verify] read, and what it found.
type Verification struct {
	Progress
	// Snapshots and Checkpoints count those that were compared with the log.
	Snapshots   int       `json:"snapshots"`
	Checkpoints int       `json:"checkpoints"`
	Problems    []Problem `json:"problems"`
}

// Problem is one thing that is wrong with a store.
type Problem struct {
	// Session is empty if the problem is not of one session, or its id is unreadable.
	Session string `json:"session,omitempty"`
	// Position is that of the commit at fault, if there is one.
	Position eventlog.Position `json:"position,omitempty"`
	Cause    string            `json:"cause"`
	Remedy   string            `json:"remedy"`
}

// Verify checks a store, and changes nothing. Other hosts may go on writing.
//
// It checks that every commit can be read, that versions have no gaps and time
// never decreases, that each request is settled at most once, that snapshots and
// the host's checkpoints say what the log says, that erasures were finished, and that
// no write of a snapshot or checkpoint has left parts behind.
// It goes on past damage: the error is only for a check that could not be made.
// Snapshots and checkpoints that hosts would ignore are no problem.
func (h *Host) Verify(ctx context.Context, options ...ScanOption) (Verification, error) {
	ctx, cancel := h.bind(ctx)
	defer cancel()
	tally := newTally(options)
	found, err := verify.Store(ctx, h.reader(), h.states, tally)
	result := Verification{Progress(tally.Count), found.Snapshots, found.Checkpoints, []Problem{}}
	for _, problem := range found.Problems {
		result.Problems = append(result.Problems, Problem(problem))
	}
	if err != nil {
		return result, fmt.Errorf("verify: %w", err)
	}
	return result, nil
}

// Rebuild deletes all snapshots and the checkpoints of the host's projections, and
// makes them again from the log alone. It appends nothing, and leaves the
// checkpoints of other projections and of relays alone. It also deletes what
// unfinished writes and earlier versions of the projections have left.
//
// If sessions are damaged, the snapshots of all others are still made, and the error
// matches [eventlog.ErrCorrupt] and names them.
//
// Other hosts may go on working. One that has loaded a wrong snapshot or
// checkpoint keeps it in memory until it is restarted.
func (h *Host) Rebuild(ctx context.Context, options ...ScanOption) (Progress, error) {
	ctx, cancel := h.bind(ctx)
	defer cancel()
	tally := newTally(options)
	damaged, err := rebuild.Store(ctx, h.log, h.states, h.models, tally)
	if err != nil {
		return Progress(tally.Count), fmt.Errorf("rebuild: %w", err)
	}
	return Progress(tally.Count), corruption.LeftOut("rebuild", damaged)
}
