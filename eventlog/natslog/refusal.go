package natslog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
)

// refusal is a no that only an operator can lift: a quota, an account's limit or
// a missing permission. A call does not try again. Its caller may, later.
type refusal struct {
	reason string // with the way out
	cause  error
	// final keeps callers from trying again too.
	final bool
}

func (r *refusal) Error() string { return fmt.Sprintf("%s [%v]", r.reason, r.cause) }

// Is stands in for Unwrap, since JetStream's errors all match ErrUnavailable.
func (r *refusal) Is(target error) bool {
	if target == eventlog.ErrUnavailable {
		return !r.final
	}
	return errors.Is(r.cause, target)
}

// As finds JetStream's error, if that is the cause.
func (r *refusal) As(target any) bool { return errors.As(r.cause, target) }

func (c *client) refuse(cause error, format string, args ...any) error {
	return &refusal{reason: fmt.Sprintf(format, args...), cause: cause, final: c.finalRefusals}
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*refusal](err)
	return ok
}

// judge makes a refusal of a response's error, if a limit is behind it.
func (c *client) judge(r response) error {
	const (
		option = "--max-bytes (natslog.WithMaxBytes)"
		quota  = "the stream %s has reached its quota; raise its %s, as with: nats stream edit %[1]s --%[3]s=N"
	)
	e := r.Error
	switch e.Code {
	case codeStoreFailed:
		// Its other causes are faults of the server, after which a message may be stored.
		switch e.Description {
		case "maximum bytes exceeded":
			return c.refuse(e, quota, r.Stream, "max_bytes", "max-bytes")
		case "maximum messages exceeded":
			return c.refuse(e, quota, r.Stream, "max_msgs", "max-msgs")
		}
	case codeAccountFull:
		return c.refuse(e, "the NATS account has reached its quota of storage; raise its max_file, or delete other streams")
	case codeServerFull:
		return c.refuse(e, "the NATS server has reached its quota of storage; raise its max_file_store, or delete other streams")
	case codeTooManyStreams:
		return c.refuse(e, "the NATS account has reached its quota of streams, and a namespace needs two; raise its max_streams, or delete other streams")
	case codeMaxBytesRequired:
		return c.refuse(e, "the NATS account requires a quota for each stream; give one with %s", option)
	case codeMaxBytesTooHigh, codeNoRoomToReserve:
		return c.refuse(e, "the quota of the NATS account or server has no room for two streams of this size; lower %s, or raise that quota", option)
	case codeNoTier:
		return c.refuse(e, "the NATS account has no quota for this number of replicas; choose another with --replicas (natslog.WithReplicas)")
	case codeAccountDisabled:
		return c.refuse(e, "the NATS account may not use JetStream; enable it, or use another account")
	}
	return e
}

// hearViolations passes the connection's errors of permissions and limits to c until
// stop is called. The server sends no reply to a request that it denies, and the
// connection tells only its error handler, so that one is wrapped. It is never
// unwrapped, since somebody may have wrapped it in turn.
func (c *client) hearViolations() (stop func()) {
	var listener atomic.Pointer[client]
	listener.Store(c)
	previous := c.nc.ErrorHandler()
	c.nc.SetErrorHandler(func(nc *nats.Conn, subscription *nats.Subscription, err error) {
		switch c := listener.Load(); {
		case c == nil:
		case errors.Is(err, nats.ErrPermissionViolation):
			c.deny(err)
		case errors.Is(err, nats.ErrMaxSubscriptionsExceeded):
			c.mu.Lock()
			c.crowded = true
			c.mu.Unlock()
			signal(c.unheard)
		}
		if previous != nil {
			previous(nc, subscription, err)
		}
	})
	return func() { listener.Store(nil) }
}

// deny ends the requests that a violation is about.
func (c *client) deny(violation error) {
	published := subjectAfter(violation, "Publish to ")
	subscribed := subjectAfter(violation, "Subscription to ")
	if strings.HasPrefix(subscribed, c.live) {
		signal(c.unheard)
	}
	deaf := subscribed == c.inbox+"*"
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deaf = c.deaf || deaf
	for _, w := range c.waiting {
		switch {
		case deaf:
			w.fail(c.refuse(fmt.Errorf("%w: %w", errNoReply, violation),
				"the NATS user has no permission to hear replies; allow it, or name a prefix that it has with --inbox-prefix (nats.CustomInboxPrefix)"))
		case w.subject == published:
			w.fail(c.refuse(violation, "the NATS user has no permission to publish to %s; allow it, or use other credentials", published))
		}
	}
}

// blameCrowding explains an unanswered request, if the subscription to replies may
// have been one too many. The next request then subscribes again.
func (c *client) blameCrowding() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.crowded || !c.nc.IsConnected() {
		return nil
	}
	c.deaf = true
	return c.refuse(fmt.Errorf("%w: %w", errNoReply, nats.ErrMaxSubscriptionsExceeded),
		"the NATS connection has reached its quota of subscriptions, and cannot hear replies; raise max_subscriptions")
}

// subjectAfter returns the quoted subject that follows some words in a violation, or "".
func subjectAfter(violation error, words string) string {
	_, rest, _ := strings.Cut(violation.Error(), words)
	quoted, _ := strconv.QuotedPrefix(rest)
	subject, _ := strconv.Unquote(quoted)
	return subject
}
