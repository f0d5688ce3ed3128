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
)

const (
	// The pause between attempts to reach or become the holder doubles between
	// these. After a failure of the store itself it is failurePause.
	firstPause   = 2 * time.Millisecond
	lastPause    = 50 * time.Millisecond
	failurePause = 500 * time.Millisecond
	// stallTimeout is how long a holder may be silent before the link is made anew.
	stallTimeout = 2 * time.Second
)

// errHolderAway means that another process has the lock, but cannot be reached.
// That is normal while it starts or stops.
var errHolderAway = errors.New("does not answer")

// link keeps a NATS connection joined to whichever process holds the directory,
// and makes this one the holder when there is none.
//
// The connection dials with its mutex locked, which would stall every call past
// its deadline. So the slow part is done beforehand, as the delay before a
// reconnect, and Dial only hands over what that has prepared.
type link struct {
	dir    string
	logger *slog.Logger
	life   context.Context
	end    context.CancelFunc

	preparing sync.Mutex
	holder    *holder // nil unless this link has run the server

	mu       sync.Mutex
	conn     net.Conn // the newest
	unused   bool     // whether conn has yet to be handed over
	secret   string
	pid      int   // of the holder, if that is another
	obstacle error // why the last attempt failed
	failure  error // why this link's server last had to stop
}

func newLink(dir string, logger *slog.Logger) *link {
	life, end := context.WithCancel(context.Background())
	return &link{dir: dir, logger: logger, life: life, end: end}
}

// connect makes the first connection, which from then on restores itself.
func (l *link) connect(ctx context.Context, timeout time.Duration) (*nats.Conn, error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, lastPause) {
		if err := l.prepare(ctx); err == nil {
			if nc, err := nats.Connect("nats://127.0.0.1", l.options()...); err == nil {
				return nc, nil
			}
		} else if !errors.Is(err, errHolderAway) {
			return nil, err
		}
		sleep(ctx, pause)
	}
	if cause := l.diagnose(); cause != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("%w: %w (%w)", eventlog.ErrUnavailable, cause, ctx.Err())
	}
	return nil, ctx.Err()
}

func (l *link) options() []nats.Option {
	return []nats.Option{
		nats.SetCustomDialer(l),
		nats.SkipHostLookup(),
		nats.CustomReconnectDelay(l.restore),
		nats.MaxReconnects(-1),
		nats.ReconnectBufSize(-1),
		nats.Timeout(stallTimeout),
		nats.FlusherTimeout(stallTimeout),
		nats.ReconnectOnFlusherError(),
		// Each holder has a new secret, so a refusal only means that we read too early.
		nats.IgnoreAuthErrorAbort(),
		nats.TokenHandler(func() string {
			l.mu.Lock()
			defer l.mu.Unlock()
			return l.secret
		}),
		// The default handler prints to stderr.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			l.logger.Debug("the link to the store's server failed", "error", err)
		}),
	}
}

// restore returns when a connection is ready for Dial, or the link is cut.
func (l *link) restore(attempts int) time.Duration {
	if attempts > 1 {
		sleep(l.life, lastPause)
	}
	for pause := firstPause; l.life.Err() == nil; pause = min(2*pause, lastPause) {
		switch err := l.prepare(l.life); {
		case err == nil:
			return 0
		case errors.Is(err, errHolderAway):
			sleep(l.life, pause)
		default:
			sleep(l.life, failurePause)
		}
	}
	return time.Hour // closing the connection ends the wait
}

// Dial implements [nats.CustomDialer].
func (l *link) Dial(_, _ string) (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.unused {
		return nil, errHolderAway
	}
	l.unused = false
	return l.conn, nil
}

// prepare makes one attempt to have a connection ready for Dial.
func (l *link) prepare(ctx context.Context) error {
	l.preparing.Lock()
	defer l.preparing.Unlock()
	if l.life.Err() != nil {
		return eventlog.ErrClosed
	}
	conn, at, err := l.reach(ctx)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.obstacle = err; err != nil {
		return err
	}
	if l.conn != nil {
		_ = l.conn.Close() // it has failed already
	}
	l.conn, l.unused, l.secret, l.pid = conn, true, at.Secret, at.PID
	return nil
}

// reach connects to the holder, and first becomes that if nobody is.
func (l *link) reach(ctx context.Context) (net.Conn, address, error) {
	if l.holder != nil && l.holder.failed() {
		_ = l.holder.close() // fail has reported why
		l.holder = nil
	}
	if l.holder == nil {
		var err error
		if l.holder, err = hold(l.dir, l.logger, l.fail); err != nil {
			return nil, address{}, err
		}
	}
	if l.holder != nil {
		conn, err := l.holder.server.InProcessConn()
		if err != nil {
			err = fmt.Errorf("this process's own server %w: %w", errHolderAway, err)
		}
		return conn, address{Secret: l.holder.address.Secret}, err
	}

	at := readAddress(l.dir)
	conn, err := dial(ctx, at)
	if err != nil {
		return nil, at, holderAway(at.PID)
	}
	return conn, at, nil
}

func (l *link) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = err
}

// diagnose returns the likely cause of an outage.
func (l *link) diagnose() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.obstacle != nil:
		return l.obstacle
	case l.pid != 0 && l.failure != nil:
		return fmt.Errorf("%w; earlier, %w", holderAway(l.pid), l.failure)
	case l.pid != 0:
		return holderAway(l.pid)
	}
	return l.failure
}

func holderAway(pid int) error {
	if pid == 0 {
		return fmt.Errorf("the process that holds the store %w", errHolderAway)
	}
	return fmt.Errorf("the process that holds the store, pid %d, %w; if it is stopped, resume or end it", pid, errHolderAway)
}

// cut ends the connection for good.
func (l *link) cut() {
	l.end()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		_ = l.conn.Close() // nothing is owed on it
	}
}

// close cuts the link, and stops the server if the link runs it.
func (l *link) close() error {
	l.end()
	l.preparing.Lock()
	defer l.preparing.Unlock()
	l.cut()
	if l.holder == nil {
		return nil
	}
	return l.holder.close()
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
	if _, err = greeted.reader.Peek(1); !stop() || err != nil {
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

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
