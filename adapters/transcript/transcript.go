// Package transcript imports saved traffic: an ACP transcript, a task stream, or
// a Turnstile export.
//
// [Import] tells the format from the content, and reads files as people save
// them: UTF-8, UTF-16 or UTF-32, with any line ends, a message a line or
// pretty-printed, bare or in one array. It records what the agent confirmed and
// enforces nothing.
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

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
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
	ErrFormat = errors.New("not an ACP transcript, a task stream or a Turnstile export")
	// ErrLine is matched by every [*LineError].
	ErrLine = errors.New("bad line")
	// ErrMalformed is the cause of a [*LineError] for text that is no JSON object.
	ErrMalformed = errors.New("malformed JSON")
)

// LineError is the message at which an import stopped. What came before it is
// recorded. It matches [ErrLine] and its cause.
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
	// Bytes of the file's Size were read.
	Bytes int64 `json:"bytes"`
	Size  int64 `json:"size"`
}

type importer struct {
	host   *turnstile.Host
	config Config
	input  *input
	stats  Stats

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
	return im.stats, err
}

func (im *importer) run(ctx context.Context) error {
	if err := im.detect(); err != nil {
		return err
	}
	if im.stats.Format == Export {
		return im.restore(ctx)
	}
	if err := im.survey(ctx); err != nil {
		return err
	}
	err := im.record(ctx)
	return cmp.Or(err, im.seal(ctx))
}

func (im *importer) detect() error {
	objects := newSplitter(im.input.fromStart(), MaxMessageBytes)
	first, line, err := objects.next()
	if bad, ok := errors.AsType[*LineError](err); ok && len(objects.object) == 0 {
		return &LineError{Line: bad.Line, Err: fmt.Errorf("%w: %w", ErrFormat, bad.Err)}
	} else if errors.Is(err, io.EOF) {
		return ErrEmpty
	} else if err != nil {
		return err
	}
	format, ok := formatOf(first)
	if !ok {
		return &LineError{Line: line, Err: fmt.Errorf(`%w: the first message has no "jsonrpc", "from" or "type"`, ErrFormat)}
	}
	if im.stats.Format = format; format == TaskStream && !namesTask(first, objects) {
		return fmt.Errorf("%w: no message has a taskId", ErrFormat)
	}
	return nil
}
