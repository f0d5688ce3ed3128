package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// Limits of [Handler.Serve].
const (
	maxHeaderBytes = 64 << 10
	idleTimeout    = 2 * time.Minute
)

// Serve runs a server on a listener until ctx ends. It then drains the handler,
// gives requests under way [Config.Timeout] to finish, and closes the listener.
// For TLS, pass a listener from [crypto/tls.NewListener].
func (h *Handler) Serve(ctx context.Context, listener net.Listener) error {
	var unused unusedConns
	server := &http.Server{
		Handler:           h,
		ReadHeaderTimeout: h.config.Timeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ConnState:         unused.track,
		ErrorLog:          slog.NewLogLogger(h.config.Logger.Handler(), slog.LevelWarn),
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		_ = server.Close()
		return fmt.Errorf("serve HTTP: %w", err)
	case <-ctx.Done():
	}

	h.Drain()
	unused.close()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), h.config.Timeout)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		h.config.Logger.Warn("requests were cut short by the shutdown", "error", err)
		_ = server.Close()
	}
	if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}

// unusedConns are connections that have sent nothing yet. Browsers open them
// ahead of need, and a shutdown would wait five seconds for each.
type unusedConns struct {
	conns sync.Map
}

func (u *unusedConns) track(conn net.Conn, state http.ConnState) {
	if state == http.StateNew {
		u.conns.Store(conn, nil)
	} else {
		u.conns.Delete(conn)
	}
}

func (u *unusedConns) close() {
	for conn := range u.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}
