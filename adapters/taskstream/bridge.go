package taskstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// ErrClosed means that a [Bridge] has been closed, or the line's task ended
// while it was being fed.
var ErrClosed = errors.New("the bridge has let go of the task")

// BridgeConfig describes the agent behind a [Bridge]. The zero value will do.
type BridgeConfig struct {
	// Platform is passed to [fsm.LevelOf].
	Platform string
	// Agent, Cwd and Labels are recorded in each session.
	Agent  string
	Cwd    string
	Labels map[string]string
	// For is whom the agent works for: an owner of each session, and the author of an
	// answer that names nobody.
	For fsm.Actor
	// Policy changes each session's stored policy in the fields that it names.
	Policy fsm.SetPolicy
	// Logger receives the failures of background work. By default they are dropped.
	Logger *slog.Logger
}

// Bridge joins a live agent to a host. It is fed the agent's lines, and writes
// the lines to deliver to the agent: exactly one permission_response for each
// request, whichever host or policy settled it, and the settings that are wanted.
// An allow is written only after it is durable, and whatever cannot be recorded
// is denied.
//
// A Bridge is safe for concurrent use. Close it before its host.
type Bridge struct {
	host   *turnstile.Host
	config BridgeConfig
	out    output

	mu     sync.Mutex
	reader Reader
	tasks  map[string]*liveTask
	closed bool
}

// NewBridge returns a bridge that writes to toAgent, one whole line in each call
// and one call at a time, from goroutines of its own. Each task is attached as a
// session by its first line.
func NewBridge(host *turnstile.Host, toAgent io.Writer, config BridgeConfig) *Bridge {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	config.For = cmp.Or(config.For, streamUser())
	return &Bridge{
		host: host, config: config, out: output{writer: toAgent},
		reader: Reader{platform: config.Platform, live: true}, tasks: map[string]*liveTask{},
	}
}

// Feed records one line of the agent's. It waits for the log, but not for an
// answer or for the writer. A permission_response is skipped, or an agent could
// allow its own requests: see [Bridge.Answer].
//
// The bridge goes on after an error. A request that failed is denied, if it names
// its task and its requestId. Any other line that failed may be fed again.
func (b *Bridge) Feed(ctx context.Context, line []byte) error {
	t, calls, err := b.route(line)
	if t == nil || err != nil {
		return err
	}
	return t.feed(ctx, calls)
}

// route finds the task of an agent's line, or nil for one that is skipped.
func (b *Bridge) route(line []byte) (*liveTask, []turnstile.Call, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, nil, ErrClosed
	}
	calls, err := b.reader.Read(line)
	if err != nil {
		b.denyMalformed(line)
	}
	if len(calls) == 0 || isResponse(calls) {
		return nil, nil, err
	}
	return b.task(calls[0].Session), calls, nil
}

// Answer records a permission_response from the host's own UI, which competes with
// the answers of other hosts. One that comes too late is dropped. An option such as
// [turnstile.As] says who gave it.
func (b *Bridge) Answer(ctx context.Context, line []byte, options ...turnstile.CallOption) error {
	b.mu.Lock()
	calls, err := b.reader.Read(line)
	var t *liveTask
	if isResponse(calls) {
		t = b.tasks[calls[0].Session]
	}
	b.mu.Unlock()
	switch {
	case err != nil:
		return err
	case !isResponse(calls):
		return fmt.Errorf("%w: an answer must be a %s", ErrMalformed, typeResponse)
	case t == nil || len(calls) == 1: // The task has ended, or the decision is to escalate.
		return nil
	}
	return t.feed(ctx, calls, append([]turnstile.CallOption{turnstile.As(b.config.For)}, options...)...)
}

// isResponse reports whether calls come from a permission_response, which is the
// only line that is not the agent's.
func isResponse(calls []turnstile.Call) bool {
	return len(calls) > 0 && calls[0].Actor == streamUser()
}

// denyMalformed keeps an agent from waiting for ever on a request that was not understood.
func (b *Bridge) denyMalformed(message []byte) {
	line, err := parse(message)
	if err != nil || typeOf(line) != typeRequest {
		return
	}
	key := rawjson.Text(line.Get("requestId"))
	if head, err := b.reader.headerOf(line); err == nil && key != "" {
		b.task(head.Task).refuse(key, head.Trace)
	}
}

func (b *Bridge) task(id string) *liveTask {
	if b.tasks[id] == nil {
		b.tasks[id] = newLiveTask(b.host.Session(id), b.config, &b.out)
	}
	return b.tasks[id]
}

// End lets go of a task whose agent is gone: its session is detached, and its open
// requests are abandoned and denied. A later line attaches it again.
func (b *Bridge) End(task string) error {
	b.mu.Lock()
	t := b.tasks[task]
	b.mu.Unlock()
	if t == nil {
		return nil
	}
	err := t.close()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tasks[task] == t {
		delete(b.tasks, task)
	}
	return err
}

// Close ends every task, and waits until its last lines are written. Its error
// includes the first that the writer gave.
func (b *Bridge) Close() error {
	b.mu.Lock()
	b.closed = true
	tasks := slices.Collect(maps.Values(b.tasks))
	b.mu.Unlock()

	errs := make([]error, len(tasks))
	var closing sync.WaitGroup
	for i, t := range tasks {
		closing.Go(func() { errs[i] = t.close() })
	}
	closing.Wait()
	return errors.Join(append(errs, b.out.failure())...)
}

// output keeps the lines of different tasks apart.
type output struct {
	mu     sync.Mutex
	writer io.Writer
	err    error
}

// write never tries a line again, since the agent may have got it.
func (o *output) write(lines [][]byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, line := range lines {
		if _, err := o.writer.Write(append(line, '\n')); err != nil {
			err = fmt.Errorf("write to the agent: %w", err)
			if o.err == nil {
				o.err = err
			}
			return err
		}
	}
	return nil
}

func (o *output) failure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}
