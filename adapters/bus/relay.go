package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/pause"
)

// maxNameBytes limits the name of a relay, and the id of a command.
const maxNameBytes = 256

const (
	// saveInterval bounds what is published again after a crash.
	saveInterval = time.Second
	closeTimeout = 2 * time.Second
	// A relay that stands by reads the lease readsPerTerm times a term. slowestRead
	// bounds how long one that was given up stays free.
	readsPerTerm = 8
	slowestRead  = 500 * time.Millisecond
)

// errLeaseLost ends a relay's time as the active one.
var errLeaseLost = errors.New("the lease was taken, or could not be renewed in time")

// RelayConfig configures a [Relay]. Relays of one name must agree on the rest.
type RelayConfig struct {
	// Name names the relay's cursor and lease. It is required, and has up to 256 bytes.
	Name string
	// Format is that of the messages. The default is [CloudEvents].
	Format Format
	// Types, unless it is empty, lists what to publish: types of events, such as
	// "permission_requested", or for [TaskStream] of lines, such as "mode_update".
	Types []string
	// Topic returns the topic of an event, or nothing to leave the event out. The
	// default is [TopicEvents] for all. Session ids are any text, so put them in a
	// topic with [SessionToken].
	Topic func(fsm.Event) string
	// Source is the CloudEvents source. The default is that of [Source].
	Source string
	// After is where a relay begins that has no cursor yet. The default is the
	// start of the log.
	After eventlog.Cursor
	// Lease is how long the active relay may be silent before another takes over.
	// The default is [turnstile.DefaultLease], and the least [turnstile.MinLease].
	Lease time.Duration
	// Lead, if it is set, runs each time that the relay becomes the active one, for a
	// publisher with work of its own that only one host may do. It calls publish, which
	// skips what lies before a cursor and returns once ctx ends or the relay fails.
	// Close keeps the lease until Lead has returned.
	Lead func(ctx context.Context, publish func(after eventlog.Cursor) error) error
	// Logger is told of failures and take-overs. By default nobody is.
	Logger *slog.Logger
}

func (c RelayConfig) complete(log eventlog.Log) (RelayConfig, error) {
	c.Format = cmp.Or(c.Format, CloudEvents)
	if c.Source == "" {
		c.Source = Source(log) // A log that is still being opened keeps this waiting.
	}
	c.Lease = cmp.Or(c.Lease, turnstile.DefaultLease)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler)).With("relay", c.Name)
	c.Types = slices.Clone(c.Types)
	if c.Topic == nil {
		c.Topic = func(fsm.Event) string { return TopicEvents }
	}
	if c.Lead == nil {
		c.Lead = func(_ context.Context, publish func(eventlog.Cursor) error) error { return publish(eventlog.Cursor{}) }
	}
	switch {
	case c.Name == "" || len(c.Name) > maxNameBytes:
		return c, fmt.Errorf("%w: a relay needs a name of 1 to %d bytes", eventlog.ErrInvalid, maxNameBytes)
	case c.Format != CloudEvents && c.Format != TaskStream:
		return c, fmt.Errorf("%w: the format %q is neither %s nor %s", eventlog.ErrInvalid, c.Format, CloudEvents, TaskStream)
	case c.Lease < turnstile.MinLease:
		return c, fmt.Errorf("%w: the lease %s is shorter than %s", eventlog.ErrInvalid, c.Lease, turnstile.MinLease)
	}
	known := c.Format.types()
	for _, name := range c.Types {
		if !slices.Contains(known, name) {
			return c, fmt.Errorf("%w: %q is no type of %s; choose from %s", eventlog.ErrInvalid, name, c.Format, strings.Join(known, ", "))
		}
	}
	return c, errors.Join(checkSource(c.Source), c.After.Check(log))
}

// key names the relay's lease and its cursor.
func (c RelayConfig) key() string { return "relay/" + c.Name }

func (c RelayConfig) readInterval() time.Duration { return min(c.Lease/readsPerTerm, slowestRead) }

// Relay publishes the events of a log, one at a time and in its order.
//
// An event that cannot be published is tried again and never skipped. After a
// crash or a take-over the newest events may come again, with the same ids, but
// no event comes for the first time ahead of an earlier one.
type Relay struct {
	log       eventlog.Log
	publisher message.Publisher
	config    RelayConfig
	encoder   *encoder
	seat      *leases.Seat
	cursors   checkpoint.Store

	stop   context.CancelFunc
	done   chan struct{}
	active atomic.Bool
	// saved is the stored cursor, and parting what went wrong in stopping.
	saved   eventlog.Cursor
	parting error

	mu      sync.Mutex
	cursor  eventlog.Cursor
	failure error
}

// StartRelay runs a relay in the background until Close. It stands by while
// another relay of its name is active. The publisher stays the caller's to close.
func StartRelay(host *turnstile.Host, publisher message.Publisher, config RelayConfig) (*Relay, error) {
	if host == nil || publisher == nil {
		return nil, fmt.Errorf("%w: a relay needs a host and a publisher", eventlog.ErrInvalid)
	}
	log := host.Log()
	config, err := config.complete(log)
	if err != nil {
		return nil, err
	}
	encoder, err := newEncoder(host, config)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &Relay{
		log: log, publisher: publisher, config: config, encoder: encoder, stop: stop, done: make(chan struct{}),
		cursors: checkpoint.Store{Log: log, Bucket: eventlog.Checkpoints, Version: "1"},
		seat:    leases.NewSeat(log, config.key(), codec.NewID(), config.Lease),
	}
	go r.run(ctx)
	return r, nil
}

// Active reports whether this relay is the one that publishes.
func (r *Relay) Active() bool { return r.active.Load() }

// Position returns the newest commit that has been published whole. A relay that
// stands by learns it from the stored cursor, a little late.
func (r *Relay) Position() eventlog.Position { return r.place().Position() }

// Err returns what the relay is failing on and trying again, or nil.
func (r *Relay) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

// Close waits for a publish that is under way, stores the cursor, and lets
// another relay take over at once. Call it before the host and the log are closed.
func (r *Relay) Close() error {
	r.stop()
	<-r.done
	return r.parting
}

func (r *Relay) run(ctx context.Context) {
	defer close(r.done)
	for attempt := 0; ; {
		err := r.contend(ctx)
		r.note(ctx, err)
		if ctx.Err() != nil || errors.Is(err, eventlog.ErrClosed) {
			break
		}
		if err == nil {
			attempt = 0
			pause.For(ctx, r.config.readInterval())
		} else {
			attempt++
			pause.Backoff(ctx, attempt, r.config.readInterval(), r.config.Lease/2)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	// In this order, so that the next relay repeats nothing.
	if err := errors.Join(r.save(ctx), r.seat.Release(ctx)); !errors.Is(err, eventlog.ErrClosed) {
		r.parting = err
	}
}

// contend tries for the lease once, and publishes for as long as it holds it.
func (r *Relay) contend(ctx context.Context) error {
	before := r.seat.Revision()
	held, err := r.seat.Claim(ctx)
	if err != nil || !held && r.seat.Revision() == before {
		return err
	}
	if err := r.load(ctx); err != nil || !held {
		return err
	}
	r.config.Logger.Info("the relay is active")
	r.note(ctx, nil)
	r.active.Store(true)
	defer r.active.Store(false)

	ctx, end := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() {
		r.seat.Keep(ctx, r.config.readInterval())
		end(errLeaseLost)
	})
	tasks.Go(func() {
		for pause.For(ctx, saveInterval) {
			if err := r.save(ctx); err != nil && ctx.Err() == nil {
				r.config.Logger.Warn("the relay's cursor was not stored", "error", err)
			}
		}
	})
	end(r.config.Lead(ctx, func(after eventlog.Cursor) error {
		if err := after.Check(r.log); err != nil {
			return err
		}
		r.advance(after)
		return r.route(ctx)
	}))
	return context.Cause(ctx)
}

// route runs a router until its subscription ends, and returns why it did.
func (r *Relay) route(ctx context.Context) error {
	// Going on from beyond the end would miss the commits that take those positions.
	if head, err := r.log.Head(ctx); err != nil {
		return err
	} else if head < r.Position() {
		return fmt.Errorf("%w: it ends at position %d, but the relay has published %d; a relay of a new name starts again",
			eventlog.ErrCorrupt, head, r.Position())
	}
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	subscriber := eventlog.NewSubscriber(r.log, r.place())
	router.AddConsumerHandler(r.config.key(), eventlog.AllSessions, subscriber, r.handle)
	err = router.Run(ctx)
	return errors.Join(err, subscriber.Close(), subscriber.Err())
}

// handle publishes one event. After an error the subscriber delivers it again.
func (r *Relay) handle(msg *message.Message) error {
	stored, _ := eventlog.EventOf(msg)
	if err := r.publish(msg.Context(), stored); err != nil {
		r.note(msg.Context(), fmt.Errorf("publish version %d of session %q: %w", stored.Version, stored.Session, err))
		return err
	}
	r.advance(stored.Cursor)
	r.note(msg.Context(), nil)
	return nil
}

func (r *Relay) publish(ctx context.Context, stored eventlog.Event) (err error) {
	// The router would retry a panic in the user's code without a word.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	topic, messages, err := r.encoder.encode(ctx, stored)
	if err != nil {
		return err
	}
	// One by one, since a publisher need not keep the order within a batch.
	for _, msg := range messages {
		if err := ctx.Err(); err != nil {
			return err
		}
		msg.SetContext(ctx)
		if err := r.publisher.Publish(topic, msg); err != nil {
			return fmt.Errorf("topic %q: %w", topic, err)
		}
	}
	return nil
}

// note keeps the newest failure, unless it only says that ctx has ended.
func (r *Relay) note(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		r.config.Logger.Error("the relay failed", "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = err
}

func (r *Relay) place() eventlog.Cursor {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cursor
}

func (r *Relay) advance(to eventlog.Cursor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cursor.Before(to) {
		r.cursor = to
	}
}

func (r *Relay) load(ctx context.Context) error {
	cursor, _, err := r.cursors.Load(ctx, r.config.key())
	if err != nil {
		return fmt.Errorf("load the cursor: %w", err)
	}
	r.saved = cursor
	r.advance(cmp.Or(cursor, r.config.After))
	return nil
}

// save stores the cursor with no data, which erasures and rebuilds leave alone.
func (r *Relay) save(ctx context.Context) error {
	cursor := r.place()
	if !r.saved.Before(cursor) {
		return nil
	}
	if err := r.cursors.Save(ctx, r.config.key(), cursor, nil); err != nil {
		return fmt.Errorf("store the cursor: %w", err)
	}
	r.saved = cursor
	return nil
}
