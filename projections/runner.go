package projections

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/inbox"
	"github.com/turnstile/turnstile/internal/pause"
)

// ErrStopped means that a [Runner] was closed.
var ErrStopped = errors.New("the projections have stopped")

// The pause before an event is tried again doubles between these.
const (
	firstRetry = 10 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// Config tunes a [Runner]. The zero Config is ready for use.
type Config struct {
	// FromZero deletes the checkpoints and resets each [CursorKeeper], and so
	// rebuilds from the log alone.
	FromZero bool
	// CheckpointAfter is how many events make a checkpoint worth writing, which
	// is considered every few seconds and on Close. The default is 1.
	CheckpointAfter int
	// SkipDamaged reports what is damaged in the log and goes on, where the runner
	// would otherwise stop. It suits a projection whose content is only a hint.
	SkipDamaged bool
	// IsolateDamaged goes on past damage too, but withholds the rest of a damaged
	// session until its tombstone, and lists it in [Runner.Damaged]. No checkpoint is
	// written meanwhile, so that the next runner finds the same.
	IsolateDamaged bool
	// Middleware wraps the handling of each event, the first outermost. It sees the
	// messages of an [eventlog.Subscriber], one at a time, and Apply gets their context.
	// It must not call its handler concurrently, or after it has returned.
	//
	// If it fails, the event is reported and tried again. If it succeeds without the
	// projections, as a filter or a poison queue does, those that missed the event
	// skip it. No erasure is skipped, and the built-in projections skip nothing.
	Middleware []message.HandlerMiddleware
	// OnError is told of each failure, before the event is tried again.
	OnError func(error)
	// Logger is told the same.
	Logger *slog.Logger
}

// Runner keeps a group of projections up to date. They share one subscription,
// so one that fails holds up the others.
type Runner struct {
	log    eventlog.Log
	config Config
	stop   context.CancelCauseFunc
	done   chan struct{}

	// applying is held while the projections change, or are copied.
	applying sync.Mutex
	members  []*member
	// damaged holds the sessions that are set aside, and skipped says that damage
	// was passed over without that.
	damaged map[string]Damage
	skipped bool

	saving sync.Mutex

	mu       sync.Mutex
	position eventlog.Position
	restored bool
	failure  error
	// moved is closed at the position awaited, and is nil while nobody waits.
	moved   chan struct{}
	awaited eventlog.Position
}

// member is a projection and how far it has come.
type member struct {
	Projection
	cursor eventlog.Cursor
	// keeper is set if the projection keeps its cursor, and unsure says that its last
	// Apply failed.
	keeper CursorKeeper
	unsure bool
	// unsaved counts events since the last checkpoint, which had savedBytes.
	unsaved, savedBytes int
	// erased holds the sessions that are erased, and may still be in its checkpoint.
	// It is nil if the projection has none.
	erased checkpoint.Tombstones
}

func newMember(projection Projection) *member {
	m := &member{Projection: projection}
	switch projection := projection.(type) {
	case CursorKeeper:
		m.keeper = projection
	case Checkpointer:
		m.erased = checkpoint.Tombstones{}
	}
	return m
}

// Start runs projections in the background until Close.
func Start(log eventlog.Log, config Config, projections ...Projection) *Runner {
	ctx, stop := context.WithCancelCause(context.Background())
	r := &Runner{log: log, config: config, stop: stop, done: make(chan struct{}), damaged: map[string]Damage{}}
	for _, projection := range projections {
		r.members = append(r.members, newMember(projection))
	}
	go func() {
		defer close(r.done)
		err := r.run(ctx)
		if !errors.Is(err, ErrStopped) && !errors.Is(err, eventlog.ErrClosed) {
			r.report(err)
		}
		r.update(func() { r.failure = err })
	}()
	return r
}

func (r *Runner) run(ctx context.Context) error {
	if len(r.members) == 0 {
		return fmt.Errorf("%w: a runner needs a projection", eventlog.ErrInvalid)
	}
	if err := r.resumeKeepers(ctx); err != nil {
		return err
	}
	for attempt := 0; ; attempt++ {
		err := r.restore(ctx)
		if err == nil {
			break
		}
		if !errors.Is(err, eventlog.ErrUnavailable) || !pause.Backoff(ctx, attempt, 50*time.Millisecond, 2*time.Second) {
			return errors.Join(context.Cause(ctx), err)
		}
	}
	start := slices.MinFunc(r.members, func(a, b *member) int { return compare(a.cursor, b.cursor) }).cursor
	r.update(func() { r.position, r.restored = start.Position(), true })

	var saver sync.WaitGroup
	saver.Go(func() { r.saveNowAndThen(ctx) })
	defer saver.Wait()
	feed := r.feedDirectly
	if len(r.config.Middleware) > 0 {
		feed = newPipeline(r, r.config.Middleware).feed
	}
	for {
		err := feed(ctx, start)
		damage, damaged := errors.AsType[*eventlog.CorruptError](err)
		if !damaged || damage.Position <= start.Position() || ctx.Err() != nil || !r.passOver(damage.Session, damage.Position, damage) {
			r.stop(err)
			return context.Cause(ctx)
		}
		start = eventlog.CursorAt(r.log, damage.Position)
		r.update(func() { r.position = damage.Position })
	}
}

// try applies an event once, and records how that went.
func (r *Runner) try(ctx context.Context, next *entry, apply func(context.Context, *entry) error) error {
	err := next.damage
	if err == nil {
		err = apply(ctx, next)
	}
	// Only isolation takes a projection's own word for damage, such as a gap.
	passable := next.damage != nil || r.config.IsolateDamaged && errors.Is(err, eventlog.ErrCorrupt)
	if passable && r.passOver(next.event.Session, next.position(), err) {
		err = nil
	}
	switch {
	case err == nil:
		r.update(func() { r.position, r.failure = next.cursor.Position(), nil })
	case errors.Is(err, eventlog.ErrCorrupt):
		r.stop(err) // Trying again cannot help.
	case ctx.Err() == nil:
		r.report(err)
		r.update(func() { r.failure = err })
	}
	return err
}

// apply gives an event to each projection that awaits it, up to the first that fails.
func (r *Runner) apply(ctx context.Context, next *entry) error {
	r.applying.Lock()
	defer r.applying.Unlock()
	event := &next.event
	if next.erases() {
		delete(r.damaged, event.Session)
	}
	if _, withheld := r.damaged[event.Session]; withheld {
		return nil
	}
	for _, m := range r.members {
		if !m.awaits(next) {
			continue
		}
		if err := m.applySafely(ctx, next); err != nil {
			return fmt.Errorf("projection %s: version %d of session %q: %w", m.Name(), event.Version, event.Session, err)
		}
		m.advance(next)
	}
	return nil
}

func (m *member) awaits(next *entry) bool { return m.cursor.Before(next.cursor) }

func (m *member) advance(next *entry) {
	m.cursor = next.cursor
	m.unsaved++
	if m.erased != nil && next.erases() {
		m.erased[strings.Clone(next.event.Session)] = next.position()
	}
}

func (m *member) applySafely(ctx context.Context, next *entry) (err error) {
	defer recoverInto(&err)
	if m.keeper != nil {
		return m.applyOnce(ctx, next.event, next.cursor)
	}
	if queue, ok := m.Projection.(*inbox.Queue); ok {
		queue.ApplyAt(next.event, next.position())
		return nil
	}
	return m.Apply(ctx, next.event)
}

// recoverInto turns a panic into an error, so that it is reported and tried again.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}

func (r *Runner) report(err error) {
	if r.config.Logger != nil {
		r.config.Logger.Error("projection failed", "error", err)
	}
	if r.config.OnError != nil {
		r.config.OnError(err)
	}
}

func (r *Runner) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	if r.moved != nil && r.position >= r.awaited {
		close(r.moved)
		r.moved = nil
	}
}

// Position returns the position of the newest commit that all projections have seen.
func (r *Runner) Position() eventlog.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.position
}

// Err returns nil while the runner runs, and then why it stopped: [ErrStopped],
// or what no retry can mend, such as a damaged commit.
func (r *Runner) Err() error {
	select {
	case <-r.done:
		return r.failure
	default:
		return nil
	}
}

// Wait returns once all projections have seen the commit at a position, such as
// that of a command's result. If ctx ends first, the error also says what they
// are failing on.
func (r *Runner) Wait(ctx context.Context, position eventlog.Position) error {
	for {
		r.mu.Lock()
		if r.restored && r.position >= position {
			r.mu.Unlock()
			return nil
		}
		if r.moved == nil {
			r.moved, r.awaited = make(chan struct{}), position
		}
		r.awaited = min(r.awaited, position)
		moved := r.moved
		r.mu.Unlock()
		select {
		case <-moved:
			continue
		case <-ctx.Done():
		case <-r.done:
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		return errors.Join(ctx.Err(), r.failure)
	}
}

// Sync returns once all projections have seen every write that finished before
// the call.
func (r *Runner) Sync(ctx context.Context) error {
	head, err := r.log.Head(ctx)
	if err != nil {
		return err
	}
	return r.Wait(ctx, head)
}

// Close stops the projections, and writes the checkpoints that are due.
func (r *Runner) Close() error {
	r.stop(ErrStopped)
	<-r.done
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := r.save(ctx, r.due); !errors.Is(err, eventlog.ErrClosed) {
		return err
	}
	return nil
}

func compare(a, b eventlog.Cursor) int {
	switch {
	case a.Before(b):
		return -1
	case b.Before(a):
		return 1
	}
	return 0
}
