package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/adapters/webhook"
	"github.com/turnstile/turnstile/fsm"
)

const (
	defaultListen = "127.0.0.1:7420"
	tokenVariable = "TURNSTILE_TOKEN"
	// weakTokenBytes is the length below which a token on a network draws a warning.
	weakTokenBytes = 16
)

type serveFlags struct {
	listen, tokensFile string
	certFile, keyFile  string
	config             httpapi.Config
	webhook            webhookFlags
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	c := &cobra.Command{
		Use: "serve", Short: "Serve the HTTP API and the console",
		Long: `Serve the HTTP API, the console and metrics, and expire requests and leases.

Callers need a bearer token. TURNSTILE_TOKEN has admin access and acts as --actor.
A --tokens file has a line "ACTOR ACCESS TOKEN [KEY=VALUE...]" for each further
caller, where ACCESS is read, agent, full or admin. A token with labels reaches only
the sessions that have them. SIGHUP has the file read again. With neither source, a
token is generated, printed and kept for the next start.`,
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(c *cobra.Command, _ []string) error { return a.serve(c.Context(), f) },
	}
	set := c.Flags()
	set.StringVar(&f.listen, "listen", defaultListen, "listen on `HOST:PORT`; port 0 picks a free one")
	set.StringVar(&f.tokensFile, "tokens", "", "`FILE` of named tokens")
	set.IntVar(&f.config.Rate, "rate", httpapi.DefaultRate, "let each token send `N` requests a second")
	set.IntVar(&f.config.MaxStreams, "max-streams", httpapi.DefaultMaxStreams, "hold `N` streams and waits at once, and half as many for one token")
	set.StringVar(&f.certFile, "https-cert", "", "serve HTTPS with the certificate chain in `FILE`")
	set.StringVar(&f.keyFile, "https-key", "", "private key `FILE` of --https-cert")
	set.StringSliceVar(&f.config.Hosts, "allow-host", nil, "answer to `NAME` as well as to localhost and IP addresses")
	set.StringSliceVar(&f.config.Origins, "allow-origin", nil, "let the pages of `ORIGIN` call the API")
	set.BoolVar(&f.config.NoConsole, "no-console", false, "serve only the API")
	f.webhook.register(set)
	return c
}

func (a *app) serve(ctx context.Context, f serveFlags) error {
	flags, err := a.store.resolve(a.getenv)
	if err != nil {
		return err
	}
	if f.config.Rate < 1 || f.config.MaxStreams < 1 {
		return usagef("--rate and --max-streams must be at least 1")
	}
	hangups := a.takeHangups(f.tokensFile)
	site, err := f.open(ctx, flags.author(), strings.TrimSpace(a.getenv(tokenVariable)), func() generatedToken { return keptToken(flags, a.getenv) })
	if err != nil {
		return err
	}
	site.hangups = hangups
	defer site.listener.Close()
	if err := f.webhook.configure(site, a.getenv); err != nil {
		return err
	}
	stop := a.aimForMemory(ctx, serveMemory)
	defer stop()
	// The host that serves is the site's own, on a log that is measured.
	return flags.outlast(ctx, a.logger(), func(ctx context.Context, s *store) error {
		return a.runSite(ctx, site, s, nil)
	}, turnstile.WithoutSweep())
}

// site is a bound address, with who may call it.
type site struct {
	listener net.Listener
	url      string
	config   httpapi.Config
	keys     keyring
	hangups  <-chan os.Signal
	// generated has a secret if no token was given.
	generated generatedToken
	encrypted bool
	warnings  []string
	// webhook has no URL if there is none.
	webhook webhook.Config
}

func (f serveFlags) open(ctx context.Context, owner fsm.Actor, ownerToken string, generate func() generatedToken) (*site, error) {
	name, port, err := net.SplitHostPort(f.listen)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return nil, usagef("--listen is %q; give HOST:PORT, such as %s", f.listen, defaultListen)
	}
	s := &site{config: f.config}
	if _, notIP := netip.ParseAddr(name); notIP != nil && name != "" {
		s.config.Hosts = append(s.config.Hosts, name)
	}
	if ownerToken == "" && f.tokensFile == "" {
		s.generated = generate()
		ownerToken = s.generated.secret
	}
	s.keys.file, s.keys.owner = f.tokensFile, httpapi.Token{Secret: ownerToken, Identity: httpapi.Identity{Actor: owner, Access: httpapi.AccessAdmin}}
	s.config.Authenticate = s.keys.authenticate
	tokens, err := s.keys.load()
	if err != nil {
		return nil, err
	}
	secure, err := f.tls()
	if err != nil {
		return nil, err
	}

	if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", f.listen); err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	bound := s.listener.Addr().(*net.TCPAddr)
	s.encrypted = secure != nil
	s.warnings = s.warningsOf(tokens)
	if s.generated.warning != "" {
		s.warnings = append(s.warnings, s.generated.warning)
	}
	if bound.IP.IsUnspecified() {
		name = "localhost"
	}
	scheme := "http://"
	if secure != nil {
		s.listener, scheme = tls.NewListener(s.listener, secure), "https://"
	}
	s.url = scheme + net.JoinHostPort(name, strconv.Itoa(bound.Port))
	return s, nil
}

func (s *site) warningsOf(tokens []httpapi.Token) []string {
	return append(exposure(s.listener.Addr().(*net.TCPAddr).IP, s.encrypted, tokens), slips(tokens)...)
}

// exposure says what is unsafe about serving on an address.
func exposure(address net.IP, encrypted bool, tokens []httpapi.Token) (warnings []string) {
	if address.IsLoopback() {
		return nil
	}
	if !encrypted {
		warnings = append(warnings, "tokens cross the network in the clear; give --https-cert, or put a TLS proxy in front")
	}
	for _, token := range tokens {
		if len(token.Secret) < weakTokenBytes {
			warnings = append(warnings, fmt.Sprintf("the token of %s can be guessed; use %d or more random characters", token.Actor, weakTokenBytes))
		}
	}
	return warnings
}

func (f serveFlags) tls() (*tls.Config, error) {
	switch {
	case f.certFile == "" && f.keyFile == "":
		return nil, nil
	case f.certFile == "" || f.keyFile == "":
		return nil, usagef("--https-cert and --https-key go together")
	}
	certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
	if err != nil {
		return nil, fmt.Errorf("load --https-cert and --https-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}, nil
}

// runSite serves a store until ctx ends. If ready is not nil, it is given the
// console's address once that works.
func (a *app) runSite(ctx context.Context, site *site, s *store, ready func(address string)) error {
	telemetry, err := a.measureSite(ctx, s.Log())
	if err != nil {
		return err
	}
	defer telemetry.close()
	logger := a.logger()
	host, err := turnstile.New(telemetry.Log(s.Log()), turnstile.WithInterceptor(telemetry.Intercept), turnstile.WithLogger(logger))
	if err != nil {
		return err
	}
	defer host.Close()
	site.config.Metrics, site.config.Logger = telemetry.metrics, logger
	handler, err := httpapi.New(host, site.config)
	if err != nil {
		return usagef("%w", err)
	}
	stopWebhook, err := startWebhook(host, site.webhook, logger)
	if err != nil {
		return err
	}
	defer stopWebhook()

	stopReloading := site.reloadOnHangup(ctx, handler, logger)
	defer stopReloading()
	for _, warning := range site.warnings {
		logger.Warn(warning)
	}
	address := a.announce(site, handler)
	if ready != nil {
		ready(address)
	}
	return handler.Serve(ctx, site.listener)
}

// announce prints where the site is, and returns the console's address. A token that
// was given is never printed. Serving goes on even if nobody reads stdout.
func (a *app) announce(site *site, handler *httpapi.Handler) (address string) {
	address, note := site.url+"/", ""
	_ = a.out.line(faint.of("Listening on "), plain.of(site.url))
	if secret := site.generated.secret; secret != "" {
		_ = a.out.line(faint.of("Token        "), plain.of(secret))
		address, note = handler.SignInLink(site.url, secret), "  (signs in once)"
	}
	if !site.config.NoConsole {
		_ = a.out.line(faint.of("Console      "), bold.of(address), faint.of(note))
	}
	if site.generated.path != "" {
		_ = a.out.line(faint.of("Kept in      "), plain.of(site.generated.path))
	}
	_ = a.out.Flush()
	return address
}
