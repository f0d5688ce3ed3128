package turnstile_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/natstest"
	"github.com/turnstile/turnstile/internal/testkit"
)

// meter counts what a host asks of its log in the background, and can make that slow.
type meter struct {
	*testkit.Cable
	delay time.Duration
	// readOnly refuses the writes to buckets.
	readOnly bool

	bucketCalls, following atomic.Int64
}

func (w *world) meter() *meter { return &meter{Cable: &testkit.Cable{Log: w.log}} }

func (m *meter) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		if want == nil { // Otherwise it stands in for listening, which this log cannot do.
			m.following.Add(1)
			defer m.following.Add(-1)
		}
		m.Cable.Follow(ctx, after, want)(yield)
	}
}

func (m *meter) Bucket(name eventlog.BucketName) eventlog.Bucket {
	return meteredBucket{m.Cable.Bucket(name), m}
}

type meteredBucket struct {
	eventlog.Bucket
	meter *meter
}

func (b meteredBucket) Get(ctx context.Context, key string) ([]byte, uint64, error) {
	b.meter.bucketCalls.Add(1)
	time.Sleep(b.meter.delay)
	return b.Bucket.Get(ctx, key)
}

func (b meteredBucket) Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	b.meter.bucketCalls.Add(1)
	if b.meter.readOnly {
		return 0, eventlog.ErrUnavailable
	}
	return b.Bucket.Put(ctx, key, value, revision)
}

// fleet starts hosts that each hold one session, named by its number. The first sweeps.
func (w *world) fleet(size int, delay time.Duration) []*meter {
	meters := make([]*meter, size)
	for i := range meters {
		meters[i] = w.meter()
		meters[i].delay = delay
		w.attach(w.hostOn(meters[i], turnstile.WithCacheSize(8)).Session(fmt.Sprint(i)), "a")
		if i == 0 {
			w.elapse(time.Second)
		}
	}
	w.elapse(turnstile.DefaultLease)
	return meters
}

func sweepers(meters []*meter) (which []int) {
	for i, m := range meters {
		if m.following.Load() > 0 {
			which = append(which, i)
		}
	}
	return which
}

func TestADeadOwnerAmongAThousandIsDetachedWithinThreeTerms(t *testing.T) {
	for name, dead := range map[string][]int{"one": {700}, "the sweeper too": {0, 700}} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(w *world) {
				meters, reader := w.fleet(1000, 50*time.Millisecond), w.host(turnstile.WithoutSweep())
				var want []string
				for _, i := range dead {
					meters[i].Cut.Store(true)
					want = append(want, fmt.Sprint(i))
				}
				w.elapse(3 * turnstile.DefaultLease)
				var detached []string
				for i := range meters {
					if id := fmt.Sprint(i); w.state(reader.Session(id)).Phase == fsm.Detached {
						detached = append(detached, id)
					}
				}
				testkit.Same(w, detached, want)
			})
		})
	}
}

func TestOnlyTheSweeperPaysForTheFleet(t *testing.T) {
	onFakeClock(t, func(w *world) {
		meters := w.fleet(50, 0)
		for _, m := range meters {
			m.bucketCalls.Store(0)
		}
		w.elapse(time.Minute)
		testkit.Same(w, sweepers(meters), []int{0})
		for i, m := range meters[1:] {
			if calls := m.bucketCalls.Load(); calls > 60 {
				w.Fatalf("host %d made %d calls in a minute, want at most one a second", i+1, calls)
			}
		}
	})
}

func TestASweeperThatWasReplacedStandsDown(t *testing.T) {
	onFakeClock(t, func(w *world) {
		meters := w.fleet(2, 0)
		meters[0].Cut.Store(true)
		w.elapse(10 * time.Second)
		testkit.Same(w, sweepers(meters), []int{0, 1})
		meters[0].Cut.Store(false)
		w.elapse(3 * time.Second)
		testkit.Same(w, sweepers(meters), []int{1})
	})
}

// overdue raises a request that nothing but a sweep will expire, a second from now.
func (w *world) overdue() *turnstile.Session {
	s := w.session(w.host(turnstile.WithoutSweep()), "s")
	w.do(s, fsm.Ask{Timeout: time.Second})
	return s
}

func TestASweeperThatClosesHandsOverWithoutWaitingOutItsTerm(t *testing.T) {
	onFakeClock(t, func(w *world) {
		first := w.host()
		w.elapse(time.Second)
		w.host()
		w.elapse(time.Minute)
		w.ok(first.Close())
		s := w.overdue()
		w.elapse(2500 * time.Millisecond)
		expect(w, "outcome", w.outcome(s, "p1"), fsm.Expired)
	})
}

func TestOneSweepsOfHostsThatStartTogetherAfterTheLastHasClosed(t *testing.T) {
	onFakeClock(t, func(w *world) {
		last := w.host()
		w.elapse(time.Second)
		w.ok(last.Close())
		var meters []*meter
		for range 50 {
			meters = append(meters, w.meter())
			w.hostOn(meters[len(meters)-1])
			w.elapse(150 * time.Millisecond)
			testkit.Same(w, sweepers(meters), []int{0})
		}
	})
}

func TestHostsSweepWhenNoneCanBeElected(t *testing.T) {
	onFakeClock(t, func(w *world) {
		full := w.meter()
		full.readOnly = true
		w.hostOn(full)
		s := w.overdue()
		w.elapse(2 * time.Second)
		expect(w, "outcome", w.outcome(s, "p1"), fsm.Expired)
	})
}

func TestASweeperThatCannotSweepLetsAnotherTry(t *testing.T) {
	for _, failure := range []error{eventlog.ErrUnavailable, errors.New("refused")} {
		onFakeClock(t, func(w *world) {
			w.host(turnstile.WithInterceptor(func(context.Context, turnstile.Call, func(context.Context, turnstile.Call) (turnstile.Result, error)) (turnstile.Result, error) {
				return turnstile.Result{}, failure
			}))
			w.elapse(time.Second)
			w.host()
			s := w.overdue()
			w.elapse(45 * time.Second)
			expect(w, "outcome", w.outcome(s, "p1"), fsm.Expired)
		})
	}
}

func TestHostsThatComeAndGoLeaveTheSweepToOneThatStays(t *testing.T) {
	onFakeClock(t, func(w *world) {
		dead := w.host(turnstile.WithoutSweep())
		w.attach(dead.Session("s"), "a")
		passing := w.host()
		w.elapse(time.Second)
		s := w.host().Session("s")
		w.ok(dead.Close())
		for range 4 {
			w.elapse(9400 * time.Millisecond)
			w.ok(passing.Close())
			passing = w.host()
		}
		expect(w, "phase", w.state(s).Phase, fsm.Detached)
	})
}

func TestALinkKeepsItsDeadlinesWithoutASweeper(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.host(turnstile.WithoutSweep()).Session("s")
		link, err := s.Attach(w.ctx, fsm.Attach{})
		w.ok(err)
		link.Record(fsm.Ask{Key: "late", Timeout: 5 * time.Second})
		link.Record(fsm.Ask{Key: "soon", Timeout: time.Second})
		w.elapse(time.Second)
		testkit.Same(w, []fsm.Outcome{w.outcome(s, "p1"), w.outcome(s, "p2")}, []fsm.Outcome{fsm.Pending, fsm.Expired})
		w.elapse(4 * time.Second)
		expect(w, "outcome of the later", w.outcome(s, "p1"), fsm.Expired)
	})
}

// The first release reads and writes these keys, and knows of no election.
func TestLeasesAreSharedWithTheFirstRelease(t *testing.T) {
	onFakeClock(t, func(w *world) {
		leases := w.log.Bucket(eventlog.Leases)
		s := w.host().Session("s")
		w.attach(s, "a")
		key := "host/" + w.state(s).Link.Owner
		var last uint64
		for range 3 {
			w.elapse(turnstile.DefaultLease / 2)
			_, revision, err := leases.Get(w.ctx, key)
			w.ok(err)
			expect(w, "renewed", revision > last, true)
			last = revision
		}

		created := w.do(w.host(turnstile.WithoutSweep()).Session("old"), fsm.Init{})
		w.forge("old", created, 1, "agent_attached", `{"epoch":1,"live":true,"id":"a","owner":"released","leaseNs":15000000000}`)
		old := w.host(turnstile.WithoutSweep()).Session("old")
		var revision uint64
		for range 20 {
			revision = testkit.Must(leases.Put(w.ctx, "host/released", []byte("15s"), revision))
			w.elapse(turnstile.DefaultLease / 4)
		}
		expect(w, "phase while it renews", w.state(old).Phase, fsm.Idle)
		w.elapse(2 * turnstile.DefaultLease)
		expect(w, "phase once it has stopped", w.state(old).Phase, fsm.Detached)
	})
}

func TestWatchesGoOnWhenTheServerAllowsNoSubscriptionForEach(t *testing.T) {
	t.Parallel()
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	nc := natstest.Connect(t, natstest.Start(t, "max_subscriptions: 4").URL(), quiet)
	w := newWorld(t, testkit.Must(natslog.Open(t.Context(), nc)))
	host := w.host()
	var asks []func() (fsm.Resolution, error)
	for i := range 10 {
		s := w.session(host, fmt.Sprint(i))
		asks = append(asks, inBackground(func() (fsm.Resolution, error) {
			return s.Ask(w.ctx, fsm.Ask{Options: []fsm.Option{{ID: "once", Kind: fsm.AllowOnce}}})
		}))
		w.until(s, hasPending)
	}
	for i, ask := range asks {
		w.ok(host.Session(fmt.Sprint(i)).Allow(w.ctx, "p1"))
		expect(w, "allowed", testkit.Must(ask()).Allowed(), true)
	}
}
