package httpapi

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync"

	"golang.org/x/time/rate"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// Defaults of a [Config], at twice or more of what one instance was measured to serve.
const (
	DefaultMaxStreams = 20_000
	DefaultRate       = 5_000
)

const (
	// maxScans is how many readings of the whole log one caller may have under way.
	maxScans = 8
	// firstPruning is the number of callers at which the idle ones are first forgotten.
	firstPruning = 1024
)

// caller is what limits are counted by. Two teams may give their actors the same name.
type caller struct {
	actor  fsm.Actor
	access Access
	scope  string
}

// usage is what a caller has taken.
type usage struct {
	requests       *rate.Limiter
	streams, scans int
}

// limits keeps any one caller from taking what the others need.
type limits struct {
	rate, maxStreams int
	// dense is full while a command with a dense body runs.
	dense chan struct{}

	mu      sync.Mutex
	usages  map[caller]*usage
	pruneAt int
	streams int
}

func newLimits(config Config) *limits {
	return &limits{rate: config.Rate, maxStreams: config.MaxStreams, dense: make(chan struct{}, 1), usages: map[caller]*usage{}, pruneAt: firstPruning}
}

// usageOf needs the lock.
func (l *limits) usageOf(identity Identity) *usage {
	who := caller{identity.Actor, identity.Access, identity.Scope.String()}
	if u, ok := l.usages[who]; ok {
		return u
	}
	if len(l.usages) >= l.pruneAt {
		maps.DeleteFunc(l.usages, func(_ caller, u *usage) bool { return u.streams == 0 && u.requests.Tokens() >= float64(l.rate) })
		l.pruneAt = max(firstPruning, 2*len(l.usages))
	}
	u := &usage{requests: rate.NewLimiter(rate.Limit(l.rate), l.rate)}
	l.usages[who] = u
	return u
}

// admit counts a request.
func (l *limits) admit(identity Identity) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.usageOf(identity).requests.Allow() {
		return refuse(http.StatusTooManyRequests, "rate_limited", "%s is over its limit of %d requests a second; slow down", identity.Actor, l.rate)
	}
	return nil
}

// hold counts a request that stays open, until release is called.
func (l *limits) hold(identity Identity, scans int) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	u := l.usageOf(identity)
	switch share := l.maxStreams - l.maxStreams/2; {
	case u.streams >= share:
		return nil, tooManyStreams("%s has %d streams and waits open, which is its limit; end some", identity.Actor, share)
	case u.scans+scans > maxScans:
		return nil, tooManyStreams("%s has %d audits and replays under way, which is its limit; wait for one to end", identity.Actor, maxScans)
	case l.streams >= l.maxStreams:
		return nil, tooManyStreams("this server has no room for another stream or wait; try again, or use another instance")
	}
	l.streams, u.streams, u.scans = l.streams+1, u.streams+1, u.scans+scans
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.streams, u.streams, u.scans = l.streams-1, u.streams-1, u.scans-scans
	}, nil
}

func tooManyStreams(format string, args ...any) error {
	return refuse(http.StatusTooManyRequests, "too_many_streams", format, args...)
}

// hold counts the request as a stream or a wait until it ends. It comes before any
// command, so that a request which is refused has changed nothing.
func (x *exchange) hold() (err error) {
	x.release, err = x.limits.hold(x.identity, 0)
	return err
}

// holdScan is hold for a request that reads the whole log.
func (x *exchange) holdScan() (err error) {
	x.release, err = x.limits.hold(x.identity, 1)
	return err
}

// commit runs a command. Those with dense bodies take turns, since redacting and judging one
// can take thirty times its size.
func (x *exchange) commit(ctx context.Context, session *turnstile.Session, command fsm.Command, options []turnstile.CallOption) (turnstile.Result, error) {
	if x.dense {
		select {
		case x.limits.dense <- struct{}{}:
			defer func() { <-x.limits.dense }()
		case <-ctx.Done():
			return turnstile.Result{}, fmt.Errorf("wait for other requests with over %d items of input: %w", maxItems, ctx.Err())
		}
	}
	return session.Do(ctx, command, options...)
}
