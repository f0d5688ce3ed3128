package webhook

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	// grace spares people a request that a program answers at once.
	grace = 250 * time.Millisecond
	// The pause before a request is tried again doubles between these.
	firstRetry = 500 * time.Millisecond
	lastRetry  = 30 * time.Second
	// retryGap lies between a failure and any retry, so that a receiver that is down
	// gets few posts however many requests wait.
	retryGap = 250 * time.Millisecond
	// headStart is how long a post is waited for before the next begins beside it. A
	// receiver that is faster gets the posts in order.
	headStart = 200 * time.Millisecond
	maxPosts  = 16
	// partingTime is how long posts may go on after the sender has stopped. To cut one
	// short means to repeat it.
	partingTime = time.Second
	// maxBacklog bounds the settled requests that are kept for a receiver that is down.
	maxBacklog = 10_000
	// warnEvery keeps a receiver that is down from filling the log.
	warnEvery = 30 * time.Second
)

// ref names a request.
type ref struct {
	Session    string `json:"session"`
	Permission string `json:"permission"`
}

// entry is a request that a post is due for, or will be. It holds none of its text.
type entry struct {
	ref
	// order tells apart the entries that are due at the same time.
	order uint64
	due   time.Time
	tries int
	// busy says that the entry is being delivered, and marked that it may have a mark.
	busy, marked bool
	settled      bool
	// agent belongs to the delivery.
	agent pulse
}

// parcel is an entry on its way to the receiver.
type parcel struct {
	ref
	agent *pulse
	// lastChance says that there is no room to keep the entry if this try fails.
	lastChance bool
}

// standing is what a delivery has left of a request.
type standing int

const (
	// finished leaves nothing to send.
	finished standing = iota
	// announced leaves nothing to send until the request is settled.
	announced
	// unmarked and unfinished are tried again. Of the first, the receiver knows nothing.
	unmarked
	unfinished
)

// outbox says which request to deliver next. An entry is busy, or in one of the
// queues, or waits for its request to be settled.
type outbox struct {
	logger   *slog.Logger
	warnings rate.Sometimes
	changed  chan struct{}

	mu      sync.Mutex
	entries map[string]map[string]*entry
	added   uint64
	backlog int
	// First tries go ahead of retries, so that posts that keep failing delay no other.
	firsts, retries *btree.BTreeG[*entry]
	// No retry begins before retryAt, and no post at all before resumeAt.
	retryAt, resumeAt time.Time
}

func newOutbox(logger *slog.Logger) *outbox {
	o := &outbox{logger: logger, warnings: rate.Sometimes{Interval: warnEvery}, changed: make(chan struct{}, 1)}
	o.clear()
	return o
}

func (o *outbox) clear() {
	o.mu.Lock()
	defer o.mu.Unlock()
	sooner := func(a, b *entry) bool { return a.due.Before(b.due) || a.due.Equal(b.due) && a.order < b.order }
	o.entries, o.backlog = map[string]map[string]*entry{}, 0
	o.firsts, o.retries = btree.NewBTreeG(sooner), btree.NewBTreeG(sooner)
}

// raise takes note of a pending request.
func (o *outbox) raise(request fsm.Request) {
	if request.Imported() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.entries[request.Session][request.ID] == nil {
		o.schedule(o.add(ref{request.Session, request.ID}), grace)
	}
}

// addAnnounced takes note of a request that an earlier sender has marked.
func (o *outbox) addAnnounced(request ref) {
	o.mu.Lock()
	defer o.mu.Unlock()
	e := o.add(request)
	e.marked = true
	o.schedule(e, 0)
}

// settle takes note that a request has ended.
func (o *outbox) settle(request ref) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if e := o.entries[request.Session][request.Permission]; e != nil {
		o.end(e)
	}
}

// settleAll takes note that all of a session's requests have ended.
func (o *outbox) settleAll(session string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, e := range o.entries[session] {
		o.end(e)
	}
}

// dispatch delivers what is due until ctx ends.
func (o *outbox) dispatch(ctx context.Context, deliver func(context.Context, parcel) (standing, error)) {
	posting, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	slots := semaphore.NewWeighted(maxPosts)
	var posts sync.WaitGroup
	for slots.Acquire(ctx, 1) == nil {
		e, p := o.await(ctx)
		if e == nil {
			break
		}
		underWay, done := context.WithCancel(ctx)
		posts.Go(func() {
			defer slots.Release(1)
			defer done()
			left, err := deliver(posting, p)
			o.takeBack(e, left, err)
			if err != nil && posting.Err() == nil {
				o.warn(p.ref, err)
			}
		})
		pause.For(underWay, headStart)
	}
	defer time.AfterFunc(partingTime, abort).Stop()
	posts.Wait()
}

func (o *outbox) warn(request ref, err error) {
	level := slog.LevelDebug
	o.warnings.Do(func() { level = slog.LevelWarn })
	o.logger.Log(context.Background(), level, "a webhook was not delivered", "session", request.Session, "permission", request.Permission, "error", err)
}

// await returns the next entry that is due, or nil if ctx ends first.
func (o *outbox) await(ctx context.Context) (*entry, parcel) {
	for ctx.Err() == nil {
		e, p, wait := o.take()
		if e != nil {
			return e, p
		}
		select {
		case <-o.changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return nil, parcel{}
}

// take makes an entry busy if one is due, and otherwise says how long to wait.
func (o *outbox) take() (_ *entry, _ parcel, wait time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	wait = time.Hour
	for _, queue := range []*btree.BTreeG[*entry]{o.firsts, o.retries} {
		e, ok := queue.Min()
		if !ok {
			continue
		}
		left := max(time.Until(e.due), time.Until(o.resumeAt))
		if queue == o.retries {
			left = max(left, time.Until(o.retryAt))
		}
		if left <= 0 {
			queue.Delete(e)
			e.busy = true
			return e, parcel{ref: e.ref, agent: &e.agent, lastChance: o.backlog > maxBacklog}, 0
		}
		wait = min(wait, left)
	}
	return nil, parcel{}, wait
}

// takeBack files an entry after its delivery.
func (o *outbox) takeBack(e *entry, left standing, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	e.busy, e.marked = false, left != unmarked
	if err != nil {
		o.retryAt = time.Now().Add(retryGap)
	}
	if refusal, ok := errors.AsType[*refusal](err); ok && refusal.retryAfter > 0 {
		o.resumeAt = time.Now().Add(refusal.retryAfter)
	}
	switch {
	case left == finished, left == unmarked && e.settled:
		o.remove(e)
	case left == announced:
		e.tries = 0
		if e.settled {
			o.schedule(e, 0)
		}
	default:
		e.tries++
		o.schedule(e, pause.Delay(e.tries-1, firstRetry, lastRetry))
	}
}

// The methods below need the lock.

func (o *outbox) add(request ref) *entry {
	o.added++
	// A decoded string would keep its whole event in memory.
	e := &entry{ref: ref{strings.Clone(request.Session), strings.Clone(request.Permission)}, order: o.added}
	if o.entries[e.Session] == nil {
		o.entries[e.Session] = map[string]*entry{}
	}
	o.entries[e.Session][e.Permission] = e
	return e
}

func (o *outbox) end(e *entry) {
	if !e.settled {
		e.settled = true
		o.backlog++
	}
	if e.busy {
		return
	}
	o.firsts.Delete(e)
	o.retries.Delete(e)
	if !e.marked {
		o.remove(e)
		return
	}
	e.tries = 0
	o.schedule(e, 0)
}

func (o *outbox) schedule(e *entry, wait time.Duration) {
	e.due = time.Now().Add(wait)
	if e.tries == 0 {
		o.firsts.Set(e)
	} else {
		o.retries.Set(e)
	}
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

func (o *outbox) remove(e *entry) {
	if e.settled {
		o.backlog--
	}
	delete(o.entries[e.Session], e.Permission)
	if len(o.entries[e.Session]) == 0 {
		delete(o.entries, e.Session)
	}
}
