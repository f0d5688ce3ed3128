package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// reconnectWait is the pause between attempts to reach NATS.
const reconnectWait = 250 * time.Millisecond

// unreachable is a failure to connect that may pass with no change on this side.
type unreachable struct{ error }

func (e unreachable) Unwrap() error { return e.error }

func (f storeFlags) connect(logger *slog.Logger) (*nats.Conn, error) {
	servers, err := serverNames(f.nats)
	if err != nil {
		return nil, err
	}
	options, err := f.connectOptions(logger)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS at %s: %w", servers, err)
	}
	nc, err := nats.Connect(f.nats, options...)
	if err == nil {
		return nc, nil
	}
	err = fmt.Errorf("connect to NATS at %s: %w", servers, err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, err
	}
	return nil, unreachable{err}
}

// connectOptions fails for a file that is missing or malformed.
func (f storeFlags) connectOptions(logger *slog.Logger) ([]nats.Option, error) {
	options := []nats.Option{
		nats.Name("turnstile"), nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait),
		// Otherwise two refusals in a row, as while credentials are rotated, close the connection for good.
		nats.IgnoreAuthErrorAbort(),
		warnOfErrors(logger),
	}
	add := func(value string, option nats.Option) {
		if value != "" {
			options = append(options, option)
		}
	}
	add(f.creds, credentials(f.creds))
	add(f.token, nats.Token(f.token))
	add(f.tlsCA, nats.RootCAs(f.tlsCA))
	add(f.tlsCert, nats.ClientCert(f.tlsCert, f.tlsKey))
	add(f.inboxPrefix, nats.CustomInboxPrefix(f.inboxPrefix))
	for _, option := range options {
		if err := option(new(nats.Options)); err != nil {
			return nil, err
		}
	}
	return options, nil
}

// warnOfErrors says an error once, since a refusal repeats with each attempt.
func warnOfErrors(logger *slog.Logger) nats.Option {
	var last atomic.Value
	return func(o *nats.Options) error {
		o.ReconnectedCB = func(*nats.Conn) { last.Store("") }
		o.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
			before := last.Swap(err.Error())
			if before != err.Error() {
				logger.Warn("NATS", "error", err)
			}
		}
		return nil
	}
}

// credentials reads a file with a user's JWT and seed, or with the seed alone.
func credentials(path string) nats.Option {
	return func(o *nats.Options) error {
		content, err := os.ReadFile(path)
		defer clear(content)
		token, _ := nkeys.ParseDecoratedJWT(content)
		// Every JWT starts so. An unreadable file is the client's to explain, or to find under "~".
		if err != nil || strings.HasPrefix(strings.TrimSpace(token), "eyJ") {
			return nats.UserCredentials(path)(o)
		}
		option, err := nats.NkeyOptionFromSeed(path)
		if err != nil {
			return fmt.Errorf("--creds holds neither credentials nor a user's nkey seed: %w", err)
		}
		return option(o)
	}
}

// serverNames returns a list of URLs without their passwords and tokens. It also
// keeps a malformed one from the client, whose error would repeat it whole.
func serverNames(urls string) (string, error) {
	var names []string
	for server := range strings.SplitSeq(urls, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", usagef("--nats takes URLs like nats://HOST:4222, with commas between them and any password percent-encoded")
		}
		names = append(names, u.Host)
	}
	return strings.Join(names, ", "), nil
}
