package main

import (
	"cmp"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"

	"github.com/spf13/pflag"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/webhook"
)

const (
	webhookVariable       = "TURNSTILE_WEBHOOK"
	webhookSecretVariable = "TURNSTILE_WEBHOOK_SECRET"
)

type webhookFlags struct {
	url, format, publicURL string

	set *pflag.FlagSet
}

func (f *webhookFlags) register(set *pflag.FlagSet) {
	f.set = set
	set.StringVar(&f.url, "webhook", "", "post to `URL` when a request waits for a person, signed with $"+webhookSecretVariable+" [$"+webhookVariable+"]")
	set.StringVar(&f.format, "webhook-format", string(webhook.JSON), "post in `FORMAT`: json or slack")
	set.StringVar(&f.publicURL, "public-url", "", "`URL` at which people reach the console, for the links in posts")
}

// configure gives a site its webhook, and has it answer to the name in the links.
func (f webhookFlags) configure(site *site, getenv func(string) string) error {
	if f.publicURL != "" {
		public, err := url.Parse(f.publicURL)
		if err != nil || public.Hostname() == "" || public.Scheme != "https" && public.Scheme != "http" || strings.Contains(public.Host, "*") {
			return usagef("--public-url must be like https://ops.example.com")
		}
		if _, notIP := netip.ParseAddr(public.Hostname()); notIP != nil {
			site.config.Hosts = append(site.config.Hosts, public.Hostname())
		}
	}
	config := webhook.Config{
		URL: cmp.Or(f.url, strings.TrimSpace(getenv(webhookVariable))), Secret: strings.TrimSpace(getenv(webhookSecretVariable)),
		Format: webhook.Format(f.format), ConsoleURL: f.publicURL,
	}
	switch {
	case f.url == "" && f.set.Changed("webhook"):
		// An unset shell variable must not turn the notifications off.
		return usagef("--webhook is empty")
	case config.URL == "" && f.set.Changed("webhook-format"):
		return usagef("--webhook-format needs --webhook")
	case config.URL == "":
		return nil
	}
	if config.ConsoleURL == "" && !site.config.NoConsole {
		config.ConsoleURL = site.url
	}
	if config.Secret == "" && config.Format != webhook.Slack {
		site.warnings = append(site.warnings, "webhooks are not signed; set "+webhookSecretVariable)
	}
	site.webhook = config
	return config.Check()
}

// startWebhook starts a sender, if the configuration has a URL.
func startWebhook(host *turnstile.Host, config webhook.Config, logger *slog.Logger) (stop func(), err error) {
	if config.URL == "" {
		return func() {}, nil
	}
	config.Logger = logger
	sender, err := webhook.Start(host, config)
	if err != nil {
		return nil, err
	}
	return func() {
		if err := sender.Close(); err != nil {
			logger.Warn("another instance takes over the webhook only when its lease has lapsed", "error", err)
		}
	}, nil
}
