// Package transcript imports saved traffic: an ACP transcript, one of Claude Code's or
// Codex's own protocol, a task stream, or a Turnstile export.
//
// [Import] tells the format from the content, and reads files as people save
// them: UTF-8, UTF-16 or UTF-32, with any line ends, a message a line or
// pretty-printed, bare or in one array. ACP traffic may be in any shape that an
// [acp.Recording] reads. It records what the agent confirmed and enforces nothing.
//
// A file is known by its messages, not by its name or layout. Importing it twice,
// even at the same time, adds nothing, and importing it after it has grown or been
// mended adds only the rest.
package transcript

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/internal/jsonsplit"
)

// MaxMessageBytes limits one message, as UTF-8. A larger one is a bad line that
// matches [fsm.ErrTooLarge]. The file itself has no limit.
const MaxMessageBytes = 128 << 20

const progressEvery = 64

// Errors of [Import].
var (
	// ErrEmpty means that the file holds no message.
	ErrEmpty = errors.New("the file holds no messages")
	// ErrFormat means that the file is of no [Format].
	ErrFormat = errors.New("not an ACP, Claude or Codex transcript, a task stream or a Turnstile export")
	// ErrLine is matched by every [*LineError].
	ErrLine = errors.New("bad line")
	// ErrMalformed is the cause of a [*LineError] for text that is no JSON object.
	ErrMalformed = jsonsplit.ErrMalformed
)

// LineError is the message at which an import stopped, or which leaves the state
// in doubt. What came before it is recorded. It matches [ErrLine] and its cause.
type LineError struct {
	// Line counts from 1, and is where the message starts.
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Unwrap returns [ErrLine] and the cause.
func (e *LineError) Unwrap() []error { return []error{ErrLine, e.Err} }

// Format is a kind of file.
type Format string

// The formats that [Import] reads.
const (
	ACP        Format = "acp"
	Claude     Format = "claude"
	Codex      Format = "codex"
	TaskStream Format = "taskstream"
	Export     Format = "export"
)

// Config qualifies an import. The zero Config will do.
type Config struct {
	// Profiles describe ACP agents besides those that are built in.
	Profiles []acp.Profile
	// Platform is that of a task stream, for [fsm.LevelOf].
	Platform string
	// Progress is called often during a long import, on the caller's goroutine.
	Progress func(Stats)
	// Warn is told, in words for a person, of each of the Profiles that matches no
	// agent in the file.
	Warn func(warning string)
}

// Stats is how far an import has come.
type Stats struct {
	Format Format `json:"format"`
	// Messages were read; in an export they are commits. Skipped counts the messages
	// of a transcript or a task stream that their session had already seen.
	Messages int `json:"messages"`
	Skipped  int `json:"skipped"`
	// Sessions are named in the file, and Events were appended to them.
	Sessions int `json:"sessions"`
	Events   int `json:"events"`
	// Erased counts the Sessions of an export that stay erased in the store.
	Erased int `json:"erased,omitempty"`
	// Bytes of the file's Size were read.
	Bytes int64 `json:"bytes"`
	Size  int64 `json:"size"`
}

type importer struct {
	host   *turnstile.Host
	config Config
	input  *input
	stats  Stats
	// recording is the newest pass over an ACP transcript.
	recording *acp.Recording

	targets map[string]*target
	order   []*target
}

// Import records a file in the sessions that it names. The stats are valid after
// an error too, and any error can be followed by another import of the file.
//
// The file is read twice, so a reader that cannot seek is first copied to its
// end into a private temporary file.
func Import(ctx context.Context, host *turnstile.Host, r io.Reader, config Config) (Stats, error) {
	in, err := openInput(ctx, r)
	if err != nil {
		return Stats{}, err
	}
	defer in.close()
	im := &importer{host: host, config: config, input: in, stats: Stats{Size: in.content.Size()}, targets: map[string]*target{}}
	err = im.run(ctx)
	if config.Warn != nil && (err == nil || im.stats.Events > 0) {
		im.warnOfProfiles()
	}
	return im.stats, err
}

func (im *importer) run(ctx context.Context) (err error) {
	im.stats.Format, err = detect(im.input.fromStart())
	if (im.stats.Format == ACP || errors.Is(err, ErrFormat)) && isCodex(im.input.fromStart()) {
		im.stats.Format, err = Codex, nil
	}
	if err != nil {
		return err
	}
	if im.stats.Format == Export {
		return im.restore(ctx)
	}
	if err := im.findSeen(ctx); err != nil {
		return err
	}
	err = im.record(ctx)
	return cmp.Or(err, im.seal(ctx), im.checkWhole())
}

// checkWhole fails for a transcript that had no bad line, and still does not give
// the state of its sessions.
func (im *importer) checkWhole() error {
	if im.recording == nil {
		return nil
	}
	line, err := im.recording.End()
	switch {
	case err == nil:
		return nil
	case line == 0:
		return fmt.Errorf("%w: %w", ErrFormat, err)
	}
	return &LineError{Line: line, Err: err}
}

// warnOfProfiles names the profiles that went unused. A misspelt name would
// otherwise leave modes at other levels than the user gave them.
func (im *importer) warnOfProfiles() {
	var agents []string
	if im.recording != nil {
		agents = im.recording.Agents()
	}
	named := "none"
	if slices.ContainsFunc(agents, func(agent string) bool { return agent != "" }) {
		named = fmt.Sprintf("%q", agents)
	}
	for _, profile := range im.config.Profiles {
		if !slices.ContainsFunc(agents, func(agent string) bool { return slices.Contains(profile.Names, agent) }) {
			im.config.Warn(fmt.Sprintf("the profile for %q matches no agent; the file names %s", profile.Names, named))
		}
	}
}
