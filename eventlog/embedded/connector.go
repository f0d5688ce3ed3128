package embedded

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	// The pause between attempts to reach or become the holder doubles between
	// these. After a failure of the store itself it is failurePause.
	firstPause   = 2 * time.Millisecond
	lastPause    = 50 * time.Millisecond
	failurePause = 500 * time.Millisecond
	// stallTimeout is how long a holder may be silent before the connection is made anew.
	stallTimeout = 2 * time.Second
)

// errHolderAway means that another process has the lock, but cannot be reached.
// That is normal while it starts or stops.
var errHolderAway = errors.New("does not answer")

// connector keeps a NATS connection joined to whichever process holds the directory,
// and makes this one the holder when there is none.
//
// The connection dials with its mutex locked, which would stall every call past
// its deadline. So the slow part is done beforehand, as the delay before a
// reconnect, and Dial only hands over what that has prepared.
type connector struct {
	dir    string
	logger *slog.Logger
	life   context.Context
	end    context.CancelFunc

	preparing sync.Mutex
	holder    *holder // nil unless this connector has run the server

	mu       sync.Mutex
	conn     net.Conn // the newest
	unused   bool     // whether conn has yet to be handed over
	secret   string
	pid      int   // of the holder, if that is another
	obstacle error // why the last attempt failed
	failure  error // why this connector's server last had to stop
}

func newConnector(dir string, logger *slog.Logger) *connector {
	life, end := context.WithCancel(context.Background())
	return &connector{dir: dir, logger: logger, life: life, end: end}
}

// connect makes the first connection, which from then on reconnects by itself.
func (c *connector) connect(ctx context.Context, timeout time.Duration) (*nats.Conn, error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	for attempt := 0; ctx.Err() == nil; attempt++ {
		if err := c.prepare(ctx); err == nil {
			if nc, err := nats.Connect("nats://127.0.0.1", c.options()...); err == nil {
				return nc, nil
			}
		} else if !errors.Is(err, errHolderAway) {
			return nil, err
		}
		pause.Backoff(ctx, attempt, firstPause, lastPause)
	}
	if cause := c.diagnose(); cause != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("%w: %w (%w)", eventlog.ErrUnavailable, cause, ctx.Err())
	}
	return nil, ctx.Err()
}

func (c *connector) options() []nats.Option {
	return []nats.Option{
		nats.SetCustomDialer(c),
		nats.SkipHostLookup(),
		nats.CustomReconnectDelay(c.awaitHolder),
		nats.MaxReconnects(-1),
		nats.ReconnectBufSize(-1),
		nats.Timeout(stallTimeout),
		nats.FlusherTimeout(stallTimeout),
		nats.ReconnectOnFlusherError(),
		// Each holder has a new secret, so a refusal only means that we read too early.
		nats.IgnoreAuthErrorAbort(),
		nats.TokenHandler(func() string {
			c.mu.Lock()
			defer c.mu.Unlock()
			return c.secret
		}),
		// The default handler prints to stderr.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			c.logger.Debug("the connection to the store's server failed", "error", err)
		}),
	}
}

// awaitHolder returns when a connection is ready for Dial, or the connector is cut.
func (c *connector) awaitHolder(attempts int) time.Duration {
	if attempts > 1 {
		pause.For(c.life, lastPause)
	}
	for attempt := 0; c.life.Err() == nil; attempt++ {
		switch err := c.prepare(c.life); {
		case err == nil:
			return 0
		case errors.Is(err, errHolderAway):
			pause.Backoff(c.life, attempt, firstPause, lastPause)
		default:
			pause.For(c.life, failurePause)
		}
	}
	return time.Hour // closing the connection ends the wait
}

// Dial implements [nats.CustomDialer].
func (c *connector) Dial(_, _ string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.unused {
		return nil, errHolderAway
	}
	c.unused = false
	return c.conn, nil
}

// prepare makes one attempt to have a connection ready for Dial.
func (c *connector) prepare(ctx context.Context) error {
	c.preparing.Lock()
	defer c.preparing.Unlock()
	if c.life.Err() != nil {
		return eventlog.ErrClosed
	}
	conn, at, err := c.reach(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.obstacle = err
	if err != nil {
		return err
	}
	if c.conn != nil {
		_ = c.conn.Close() // it has failed already
	}
	c.conn, c.unused, c.secret, c.pid = conn, true, at.Secret, at.PID
	return nil
}

// reach connects to the holder, and first becomes that if nobody is.
func (c *connector) reach(ctx context.Context) (net.Conn, address, error) {
	if c.holder != nil && c.holder.failed() {
		_ = c.holder.close() // fail has reported why
		c.holder = nil
	}
	if c.holder == nil {
		var err error
		if c.holder, err = hold(c.dir, c.logger, c.fail); err != nil {
			return nil, address{}, err
		}
	}
	if c.holder != nil {
		conn, err := c.holder.server.InProcessConn()
		if err != nil {
			err = fmt.Errorf("this process's own server %w: %w", errHolderAway, err)
		}
		return conn, address{Secret: c.holder.address.Secret}, err
	}

	at := readAddress(c.dir)
	conn, err := dial(ctx, at)
	if err != nil {
		return nil, at, holderAway(at.PID)
	}
	return conn, at, nil
}

// tendStaging spares a namespace that was just created the holder's next round.
func (c *connector) tendStaging() {
	if !c.preparing.TryLock() {
		return // a holder that is starting sees to it
	}
	defer c.preparing.Unlock()
	if c.holder != nil {
		c.holder.staging.tend()
	}
}

func (c *connector) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = err
}

// diagnose returns the likely cause of an outage.
func (c *connector) diagnose() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.obstacle != nil:
		return c.obstacle
	case c.pid != 0 && c.failure != nil:
		return fmt.Errorf("%w; earlier, %w", holderAway(c.pid), c.failure)
	case c.pid != 0:
		return holderAway(c.pid)
	}
	return c.failure
}

func holderAway(pid int) error {
	if pid == 0 {
		return fmt.Errorf("the process that holds the store %w", errHolderAway)
	}
	return fmt.Errorf("the process that holds the store, pid %d, %w; if it is stopped, resume or end it", pid, errHolderAway)
}

// cut ends the connection for good.
func (c *connector) cut() {
	c.end()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		_ = c.conn.Close() // nothing is owed on it
	}
}

// close cuts the connection, and stops the server if this connector runs it.
func (c *connector) close() error {
	c.end()
	c.preparing.Lock()
	defer c.preparing.Unlock()
	c.cut()
	if c.holder == nil {
		return nil
	}
	return c.holder.close()
}

// dial connects to a holder and waits for its greeting, because the kernel
// accepts connections even for a process that is frozen.
func dial(ctx context.Context, at address) (net.Conn, error) {
	if at.Port == 0 {
		return nil, errHolderAway
	}
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprintf("%s:%d", loopback, at.Port))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	greeted := greetedConn{Conn: conn, reader: bufio.NewReaderSize(conn, 16)}
	_, err = greeted.reader.Peek(1)
	if !stop() || err != nil {
		return nil, errors.Join(errHolderAway, conn.Close())
	}
	return greeted, nil
}

// greetedConn is a connection whose first bytes have been read ahead.
type greetedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c greetedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
