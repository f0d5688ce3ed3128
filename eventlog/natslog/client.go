package natslog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	// patience is how long a first attempt waits for its reply. Each attempt
	// that goes unanswered makes the next wait half of that longer.
	patience = time.Second
	// The pause between attempts doubles between these.
	firstPause = time.Millisecond
	lastPause  = 200 * time.Millisecond
	// maxFetches bounds the pages in flight, since the server drops a client
	// that it owes too many bytes.
	maxFetches = 16
)

// Why one attempt failed.
var (
	errDisconnected = errors.New("not connected to a server")
	errNoResponders = errors.New("no server answers for the stream (is JetStream enabled, in this domain?)")
	errNoReply      = errors.New("the server did not reply")
	errBehind       = errors.New("the stream has no leader that is up to date")
)

// client makes requests. It differs from the connection's own in that a request
// can have many replies, and stops waiting as soon as a reconnect has lost it.
type client struct {
	nc            *nats.Conn
	api           string // prefix of JetStream's subjects
	timeout       time.Duration
	diagnose      func() error
	fetches       chan struct{}
	finalRefusals bool

	life    context.Context // its cause is why the log no longer works
	end     context.CancelCauseFunc
	running sync.WaitGroup
	// connection is closed and replaced on each reconnect.
	connection atomic.Pointer[chan struct{}]

	// unheard receives when the server may have refused a subscription under the prefix live.
	unheard chan struct{}
	live    string

	inbox   string
	mu      sync.Mutex
	serial  uint64
	waiting map[string]waiter
	replies *nats.Subscription
	// deaf is set once the server has denied or ended the subscription to replies.
	deaf bool
	// crowded is set from when the server refuses a subscription as one too many,
	// without saying which, until a reply shows that it was another.
	crowded bool
}

// waiter is a request that is under way.
type waiter struct {
	subject string
	replies chan *nats.Msg
	denied  chan error
}

func (w waiter) fail(err error) {
	select {
	case w.denied <- err:
	default:
	}
}

func newClient(nc *nats.Conn, cfg config) (*client, error) {
	c := &client{
		nc: nc, api: "$JS.API.", timeout: cfg.timeout, diagnose: cfg.diagnose, finalRefusals: cfg.finalRefusals,
		fetches: make(chan struct{}, maxFetches), inbox: nc.NewInbox() + ".", waiting: map[string]waiter{},
		live: namesOf(cfg.namespace).live, unheard: make(chan struct{}, 1),
	}
	if cfg.domain != "" {
		c.api = "$JS." + cfg.domain + ".API."
	}
	stopHearing := c.hearViolations()
	if err := c.listen(); err != nil {
		stopHearing()
		return nil, err
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.connection.Store(new(make(chan struct{})))
	statuses := nc.StatusChanged(nats.CONNECTED, nats.CLOSED)
	c.running.Go(func() {
		c.watch(statuses)
		nc.RemoveStatusListener(statuses)
		stopHearing()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.deaf = false
		_ = c.replies.Unsubscribe() // fails only if the connection has gone, and the subscription with it
	})
	return c, nil
}

// listen subscribes to replies, in place of any earlier subscription.
func (c *client) listen() error {
	if c.replies != nil {
		_ = c.replies.Unsubscribe() // the server has already dropped it
	}
	replies, err := c.nc.Subscribe(c.inbox+"*", c.route)
	if err != nil {
		return fmt.Errorf("%w: %w", eventlog.ErrUnavailable, err)
	}
	_ = replies.SetPendingLimits(-1, -1) // route never blocks, and requests bound the replies
	c.replies = replies
	return nil
}

func (c *client) watch(statuses <-chan nats.Status) {
	for {
		select {
		case status, ok := <-statuses:
			if !ok || status == nats.CLOSED {
				c.end(fmt.Errorf("%w: %w", eventlog.ErrClosed, nats.ErrConnectionClosed))
				return
			}
			close(*c.connection.Swap(new(make(chan struct{}))))
		case <-c.life.Done():
			return
		}
	}
}

// reconnected returns a channel that closes at the next reconnect.
func (c *client) reconnected() <-chan struct{} { return *c.connection.Load() }

func (c *client) close() {
	c.end(eventlog.ErrClosed)
	c.running.Wait()
}

func (c *client) route(msg *nats.Msg) {
	c.mu.Lock()
	replies := c.waiting[msg.Subject].replies
	c.crowded = false
	c.mu.Unlock()
	select {
	case replies <- msg:
	default:
	}
}

// call is one operation on the log, with all its attempts. It carries its own
// deadline because deriving a context would cost every append.
type call struct {
	*client
	ctx      context.Context
	deadline time.Time
	patience time.Duration
	// waits counts the pauses so far.
	waits int
}

func (c *client) begin(ctx context.Context) *call {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(c.timeout)
	}
	return &call{client: c, ctx: ctx, deadline: deadline, patience: patience}
}

// stopped returns why the call may not go on, or nil.
func (c *call) stopped() error {
	if c.life.Err() != nil {
		return context.Cause(c.life)
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if !time.Now().Before(c.deadline) {
		return context.DeadlineExceeded
	}
	return nil
}

// retry runs attempt until it succeeds, fails for good or the call must stop.
func (c *call) retry(attempt func() error) error {
	var last error
	for {
		if err := c.stopped(); err != nil {
			return c.explain(err, last)
		}
		reconnected := c.reconnected()
		last = attempt()
		if last == nil || !isTransient(last) {
			return last
		}
		if c.diagnose != nil {
			if cause := c.diagnose(); errors.Is(cause, eventlog.ErrCorrupt) {
				return cause // waiting will not mend it
			}
		}
		select {
		case <-time.After(min(pause.Delay(c.waits, firstPause, lastPause), time.Until(c.deadline))):
			c.waits++
		case <-reconnected:
		case <-c.ctx.Done():
		case <-c.life.Done():
		}
	}
}

// explain adds to a missed deadline whatever is known of its cause.
func (c *call) explain(stop, last error) error {
	if last == nil || !errors.Is(stop, context.DeadlineExceeded) {
		return stop
	}
	var cause error
	if c.diagnose != nil {
		cause = c.diagnose()
	}
	if cause == nil {
		cause = c.nc.LastError() // such as a refused password
	}
	if cause != nil {
		last = fmt.Errorf("%w: %w", last, cause)
	}
	return &outage{fmt.Errorf("%w (%w)", last, stop)}
}

// outage is the error of a call that tried until its deadline.
type outage struct{ cause error }

func (e *outage) Error() string   { return fmt.Sprintf("%v: %v", eventlog.ErrUnavailable, e.cause) }
func (e *outage) Unwrap() []error { return []error{eventlog.ErrUnavailable, e.cause} }

func isTransient(err error) bool {
	if errors.Is(err, context.DeadlineExceeded) {
		return false // an inner retry has used up the call
	}
	if isRefusal(err) {
		return false
	}
	if answer, ok := errors.AsType[*apiError](err); ok {
		return answer.transient()
	}
	return errors.Is(err, errNoReply) || errors.Is(err, errNoResponders) ||
		errors.Is(err, errDisconnected) || errors.Is(err, errBehind)
}

// request sends msg once and returns its reply.
func (c *call) request(msg *nats.Msg) (reply *nats.Msg, err error) {
	err = c.exchange(msg, 1, func(m *nats.Msg) bool {
		reply = m
		return false
	})
	return reply, err
}

// exchange sends msg once, and passes up to limit replies to more until that
// returns false. Only after errNoReply may the server have acted on it unseen.
func (c *call) exchange(msg *nats.Msg, limit int, more func(*nats.Msg) bool) error {
	replies, denied := make(chan *nats.Msg, limit), make(chan error, 1)
	c.mu.Lock()
	c.serial++
	inbox := c.inbox + strconv.FormatUint(c.serial, 36)
	c.waiting[inbox] = waiter{subject: msg.Subject, replies: replies, denied: denied}
	if c.deaf {
		// The permission may have been granted since. If not, the server says so again.
		err := c.listen()
		c.deaf = err != nil
	}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		delete(c.waiting, inbox)
		c.mu.Unlock()
	}()

	reconnected := c.reconnected()
	if err := c.send(&nats.Msg{Subject: msg.Subject, Reply: inbox, Header: msg.Header, Data: msg.Data}); err != nil {
		return err
	}
	timer := time.NewTimer(min(c.patience, time.Until(c.deadline)))
	defer timer.Stop()
	for {
		var reply *nats.Msg
		if len(replies) > 0 {
			reply = <-replies
		} else {
			select {
			case reply = <-replies:
			case err := <-denied:
				return err
			case <-timer.C:
				c.patience += patience / 2
				if err := c.blameCrowding(); err != nil {
					return err
				}
			case <-reconnected:
			case <-c.ctx.Done():
			case <-c.life.Done():
			}
		}
		switch {
		case reply == nil:
			return errNoReply
		case len(reply.Data) == 0 && reply.Header.Get("Status") == "503":
			return errNoResponders
		case !more(reply):
			return nil
		}
	}
}

func (c *client) send(msg *nats.Msg) error {
	// While it reconnects, the connection would keep the message and send it at
	// some later time, perhaps long after the caller was told that it failed.
	if !c.nc.IsConnected() {
		return errDisconnected
	}
	switch err := c.nc.PublishMsg(msg); {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrMaxPayload):
		return fmt.Errorf("%w: %d bytes and their headers exceed the server's max_payload of %d", eventlog.ErrTooLarge, len(msg.Data), c.nc.MaxPayload())
	default:
		return fmt.Errorf("%w: %w", errNoReply, err)
	}
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
