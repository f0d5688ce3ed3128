package webhook

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
	"github.com/turnstile/turnstile/internal/testkit"
)

var errDown = errors.New("down")

// dispatching returns an outbox that runs until the test ends.
func dispatching(t *testing.T, deliver func(context.Context, parcel) (standing, error)) *outbox {
	o, done := newOutbox(slog.New(slog.DiscardHandler)), make(chan struct{})
	go func() {
		defer close(done)
		o.dispatch(t.Context(), deliver)
	}()
	t.Cleanup(func() { <-done })
	return o
}

func pendingIn(session string) fsm.Request { return fsm.Request{Session: session, ID: "p1", Epoch: 1} }

func (o *outbox) sessions() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.entries)
}

func TestWhatIsSettledAtOnceIsNeverLookedAt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := dispatching(t, func(context.Context, parcel) (standing, error) { panic("delivered") })
		o.raise(pendingIn("s"))
		pause.For(t.Context(), grace/2)
		o.settle(ref{"s", "p1"})
		pause.For(t.Context(), time.Hour)
		testkit.Same(t, o.sessions(), 0)
	})
}

func TestAReceiverThatIsDownGetsFewRetriesAndNewRequestsFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries, news atomic.Int64
		o := dispatching(t, func(_ context.Context, p parcel) (standing, error) {
			if p.Session == "new" {
				news.Add(1)
				return announced, nil
			}
			tries.Add(1)
			return unmarked, errDown
		})
		const waiting = 1000
		for i := range waiting {
			o.raise(pendingIn(strconv.Itoa(i)))
		}
		pause.For(t.Context(), time.Minute)
		if retries := tries.Load() - waiting; retries < 1 || retries > int64(time.Minute/retryGap) {
			t.Errorf("%d retries in a minute", retries)
		}
		o.raise(pendingIn("new"))
		pause.For(t.Context(), 2*grace)
		testkit.Same(t, news.Load(), 1)
		for i := range waiting {
			o.settleAll(strconv.Itoa(i))
		}
		synctest.Wait()
		testkit.Same(t, o.sessions(), 1)
	})
}

func TestAReceiverThatHangsCostsFewPosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Int64
		o := dispatching(t, func(ctx context.Context, _ parcel) (standing, error) {
			open.Add(1)
			<-ctx.Done()
			return unfinished, errDown
		})
		for i := range 1000 {
			o.raise(pendingIn(strconv.Itoa(i)))
			pause.For(t.Context(), time.Second)
			o.settleAll(strconv.Itoa(i))
		}
		testkit.Same(t, []int{int(open.Load()), o.sessions()}, []int{maxPosts, maxPosts})
	})
}

func TestTheBacklogOfEndsIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := dispatching(t, func(_ context.Context, p parcel) (standing, error) {
			if p.lastChance {
				return finished, errDown
			}
			return unfinished, errDown
		})
		for i := range maxBacklog + 50 {
			o.addAnnounced(ref{strconv.Itoa(i), "p1"})
			o.settleAll(strconv.Itoa(i))
		}
		pause.For(t.Context(), time.Minute)
		testkit.Same(t, o.sessions(), maxBacklog)
	})
}

func TestRetryAfterHoldsAllPostsWithinALimit(t *testing.T) {
	for value, want := range map[string]time.Duration{"90": 90 * time.Second, "99999999999999": maxRetryAfter, "Fri, 01 Jan 2100 00:00:00 GMT": maxRetryAfter} {
		synctest.Test(t, func(t *testing.T) {
			var tries atomic.Int64
			o := dispatching(t, func(context.Context, parcel) (standing, error) {
				tries.Add(1)
				return unmarked, checkStatus(&http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {value}}})
			})
			o.raise(pendingIn("a"))
			o.raise(pendingIn("b"))
			pause.For(t.Context(), want)
			testkit.Same(t, tries.Load(), 1)
			pause.For(t.Context(), time.Second)
			testkit.Same(t, tries.Load(), 2)
		})
	}
}
