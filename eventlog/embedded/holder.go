package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnstile/turnstile/eventlog"
)

// maxStoreBytes is as good as no limit. The server's own default is a share of
// the free space, which a store outgrows long before the disk is full.
const maxStoreBytes = 1 << 60

// stopTimeout bounds the wait for the server to stop. One that has deadlocked never does.
const stopTimeout = 10 * time.Second

// holder is the directory's lock and the server that runs under it. The server
// does not lock its files, and two on one directory would lose commits unseen.
type holder struct {
	dir        string
	logger     *slog.Logger
	lock       *flock.Flock
	address    address
	server     *server.Server
	inspection *inspection
	staging    *staging

	report   func(error)
	failing  sync.Once
	failure  error // set before broken closes
	broken   chan struct{}
	isolated chan struct{}

	stop     chan struct{}
	stopping sync.Once
	stopped  chan struct{}
	stopErr  error
}

// hold starts the directory's server. It returns nil if another process runs
// it. If the server cannot go on, the holder calls report and gives way.
func hold(dir string, logger *slog.Logger, report func(error)) (*holder, error) {
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o600))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("%w: %w", eventlog.ErrUnavailable, err)
	} else if !locked {
		return nil, nil
	}
	h := &holder{
		dir: dir, logger: logger, lock: lock, report: report,
		broken: make(chan struct{}), isolated: make(chan struct{}),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	if err := h.start(); err != nil {
		h.stopServer()
		if errors.Is(err, errDamageNoted) && lock.Unlock() == nil {
			return hold(dir, logger, report) // the inspection now knows, and decides
		}
		if !errors.Is(err, eventlog.ErrCorrupt) {
			err = fmt.Errorf("%w: %w", eventlog.ErrUnavailable, err)
		}
		return nil, errors.Join(err, lock.Unlock())
	}
	logger.Debug("this process now runs the store's server", "dir", dir)
	go h.run()
	return h, nil
}

func (h *holder) start() (err error) {
	// Until the inspection passes, the store stays as closed as it was found.
	closed := readAddress(h.dir).Closed
	h.address = address{PID: os.Getpid(), Closed: closed}
	if err := h.address.write(h.dir, false); err != nil {
		return err
	}
	if h.inspection, err = inspect(h.dir, closed, server.VERSION, h.logger); err != nil {
		return err
	}
	h.address.Closed, h.address.Secret = false, rand.Text()
	if err := h.address.write(h.dir, closed); err != nil {
		return err
	}

	h.staging = newStaging(h.dir, server.VERSION, h.logger)
	for again := true; again; {
		h.stopServer()
		if err := h.startServer(); err != nil {
			return err
		}
		if again, err = h.inspection.confirm(h.lastSequences()); err != nil {
			return err
		}
	}
	h.address.Port = h.server.Addr().(*net.TCPAddr).Port
	return h.address.write(h.dir, false)
}

func (h *holder) startServer() (err error) {
	h.server, err = server.NewServer(&server.Options{
		ServerName:         "turnstile",
		Host:               loopback,
		Port:               server.RANDOM_PORT,
		Authorization:      h.address.Secret,
		JetStream:          true,
		StoreDir:           h.dir,
		SyncAlways:         true,
		JetStreamMaxStore:  maxStoreBytes,
		JetStreamMaxMemory: 1,
		NoSigs:             true,
	})
	if err != nil {
		return err
	}
	h.server.SetLogger(serverLog{h}, false, false)
	h.server.Start()
	switch {
	case h.failed():
		return h.failure
	case h.server.Addr() == nil || !h.server.JetStreamEnabled():
		return errors.New("the server did not start")
	}
	return nil
}

func (h *holder) stopServer() {
	if h.server != nil {
		h.server.Shutdown()
		h.server.WaitForShutdown()
	}
}

// lastSequences returns where each stream that the server has loaded ends.
func (h *holder) lastSequences() map[string]uint64 {
	last := map[string]uint64{}
	if info, err := h.server.Jsz(&server.JSzOptions{Accounts: true, Streams: true}); err == nil {
		for _, account := range info.AccountDetails {
			for _, stream := range account.Streams {
				last[stream.Name] = stream.State.LastSeq
			}
		}
	}
	return last
}

// run waits for a reason to stop. The lock goes only after the server has.
func (h *holder) run() {
	defer close(h.stopped)
	h.serve()
	last := h.lastSequences()
	h.stopServer()
	h.staging.close()
	if !h.failed() {
		err := h.inspection.record(last)
		if err == nil {
			err = address{Closed: true}.write(h.dir, false)
		}
		if err != nil {
			h.logger.Warn("cannot mark the store as closed; the next open will check all of it", "error", err)
		}
	}
	h.stopErr = h.lock.Unlock()
}

func (h *holder) serve() {
	ticker := time.NewTicker(tendEvery)
	defer ticker.Stop()
	for {
		h.staging.tend()
		select {
		case <-ticker.C:
		case <-h.stop:
			return
		case <-h.broken:
			h.isolate()
			return
		}
	}
}

// isolate drops all clients of a broken server, before it can mislead them.
func (h *holder) isolate() {
	defer close(h.isolated)
	_ = address{PID: h.address.PID}.write(h.dir, false) // at worst they reconnect until the server has stopped
	if connections, err := h.server.Connz(&server.ConnzOptions{Limit: server.DEFAULT_MAX_CONNECTIONS}); err == nil {
		for _, connection := range connections.Conns {
			_ = h.server.DisconnectClientByID(connection.Cid) // it may have left
		}
	}
}

// close stops the server, or gives up on it. The lock then stays until the server
// does stop or the process ends, since a stuck server may still write other streams.
func (h *holder) close() error {
	h.stopping.Do(func() { close(h.stop) })
	select {
	case <-h.stopped:
		return h.stopErr
	case <-time.After(stopTimeout):
		return fmt.Errorf("the store's server did not stop within %v; check the disk's free space; the directory stays locked until this process ends", stopTimeout)
	}
}

func (h *holder) fail(err error) {
	h.failing.Do(func() {
		h.failure = err
		h.report(err)
		close(h.broken)
	})
}

func (h *holder) failed() bool {
	select {
	case <-h.broken:
		return true
	default:
		return false
	}
}
