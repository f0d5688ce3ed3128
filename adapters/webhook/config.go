package webhook

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/turnstile/turnstile/eventlog"
)

// Format is the form of a post's body.
type Format string

// The formats of a sender.
const (
	// JSON is a [Notification].
	JSON Format = "json"
	// Slack is a message for an incoming webhook.
	Slack Format = "slack"
)

const (
	defaultName    = "default"
	defaultTimeout = 10 * time.Second
)

// Config configures a [Sender]. Senders of one name must agree on the rest.
type Config struct {
	// URL is the receiver's, and is required. A user and password in it are sent as
	// basic authentication.
	URL string
	// Secret signs the posts. It is a key in base64, with or without "whsec_" before it.
	// If it is empty, they have no signature.
	Secret string
	// Format is that of the bodies. The default is [JSON].
	Format Format
	// ConsoleURL is where people reach the console. If it is empty, posts have no link.
	ConsoleURL string
	// Name tells apart the senders of several receivers on one log.
	Name string
	// Timeout limits one post. The default is 10 seconds.
	Timeout time.Duration
	// Lease is how long the active sender may be silent before another takes over.
	// The default is [turnstile.DefaultLease].
	Lease time.Duration
	// Logger is told of failures. By default nobody is.
	Logger *slog.Logger
}

// Check returns what is wrong with the configuration, as [Start] does. The error
// matches [eventlog.ErrInvalid].
func (c Config) Check() error {
	_, err := c.complete()
	return err
}

// settings is a configuration that has been parsed, with its defaults.
type settings struct {
	Config
	receiver *url.URL
	// signer is nil without a secret.
	signer *standard.Webhook
}

func (c Config) complete() (settings, error) {
	c.Format = cmp.Or(c.Format, JSON)
	c.Name = cmp.Or(c.Name, defaultName)
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	s := settings{Config: c, receiver: parseHTTP(c.URL)}
	switch {
	case s.receiver == nil:
		return s, invalid("the webhook's URL must start with https:// or http://, and name a host")
	case c.Format != JSON && c.Format != Slack:
		return s, invalid("the webhook's format %.40q is neither %s nor %s", c.Format, JSON, Slack)
	case c.Timeout < 0:
		return s, invalid("the webhook's timeout %s is negative", c.Timeout)
	}
	if c.ConsoleURL != "" {
		console := parseHTTP(c.ConsoleURL)
		if console == nil || console.User != nil || strings.ContainsAny(c.ConsoleURL, "?#<>|") {
			return s, invalid("the console's public URL must be like https://ops.example.com/turnstile, with no user, query or fragment")
		}
		s.ConsoleURL = strings.TrimRight(console.String(), "/") + "/"
	}
	if c.Secret != "" {
		var err error
		if s.signer, err = standard.NewWebhook(c.Secret); err != nil {
			return s, invalid("the webhook's secret must be whsec_ and a key in base64, such as openssl rand -base64 32 prints")
		}
	}
	return s, nil
}

// parseHTTP returns no error, since that of url.Parse quotes the URL.
func parseHTTP(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil
	}
	return u
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", eventlog.ErrInvalid, fmt.Sprintf(format, args...))
}
