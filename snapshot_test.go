package turnstile_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// aged returns the state of a new session with many commits, whose snapshots are written.
func (w *world) aged(id, model string, commits int) fsm.State {
	host := w.host()
	s := w.session(host, id)
	w.ok(s.SetModel(w.ctx, model))
	w.churn(s, commits)
	state := w.state(s)
	w.ok(host.Close())
	return state
}

func (w *world) snapshotValue(session string) []byte {
	value, _, err := w.log.Bucket(eventlog.Snapshots).Get(w.ctx, "h/"+session)
	w.ok(err)
	expect(w, "there is a snapshot", len(value) > 0, true)
	return value
}

func TestLoadingReadsASnapshotAndABoundedTail(t *testing.T) {
	onFakeClock(t, func(w *world) {
		want := w.aged("s", "large", 1000)
		line := &testkit.Cable{Log: w.log}
		s := w.hostOn(line).Session("s")
		expect(w, "same state", reflect.DeepEqual(w.state(s), want), true)
		expect(w, "short tail", line.Commits.Swap(0) < 128, true)

		w.churn(w.host().Session("s"), 2000)
		w.elapse(0)
		expect(w, "version", w.state(s).Version, want.Version+2000)
		expect(w, "short tail from a stale cache", line.Commits.Load() < 3*128, true)
	})
}

func TestALostSnapshotIsWrittenAgain(t *testing.T) {
	onFakeClock(t, func(w *world) {
		want := w.aged("s", "large", 300)
		w.ok(w.log.Bucket(eventlog.Snapshots).Delete(w.ctx, "h/s"))
		expect(w, "same state", reflect.DeepEqual(w.state(w.host().Session("s")), want), true)
		w.elapse(0)
		w.snapshotValue("s")
	})
}

func TestADamagedOrForeignSnapshotIsIgnored(t *testing.T) {
	onEachLog(t, func(w *world) {
		want := w.aged("s", "large", 130)
		w.aged("neighbour", "wrong", 130)
		elsewhere := newWorld(w.T, memlog.New())
		elsewhere.aged("s", "wrong", 130)

		good := w.snapshotValue("s")
		flipped := bytes.Clone(good)
		flipped[len(flipped)-10] ^= 1
		for name, value := range map[string][]byte{
			"garbage": []byte("garbage"), "truncated": good[:len(good)-5], "flipped bit": flipped,
			"other place":   bytes.Replace(good, []byte(`"cursor":"12`), []byte(`"cursor":"11`), 1),
			"other fold":    bytes.Replace(good, []byte("fold "), []byte("fold 9"), 1),
			"other session": w.snapshotValue("neighbour"), "other log": elsewhere.snapshotValue("s"),
		} {
			bucket := w.log.Bucket(eventlog.Snapshots)
			_, revision, err := bucket.Get(w.ctx, "h/s")
			w.ok(err)
			w.ok(errorOf(bucket.Put(w.ctx, "h/s", value, revision)))
			line := &testkit.Cable{Log: w.log}
			expect(w, name+": same state", reflect.DeepEqual(w.state(w.hostOn(line).Session("s")), want), true)
			expect(w, name+": commits read", line.Commits.Load(), 132)
		}
	})
}

func TestNoSnapshotHidesThatASessionNeedsALaterWriter(t *testing.T) {
	onFakeClock(t, func(w *world) {
		w.aged("s", "large", 130)
		s := w.host().Session("s")
		w.forge("s", w.do(s, fsm.Expire{}), eventlog.Format+1, "from_the_future", `{}`)
		for range 300 {
			w.forge("s", w.do(s, fsm.Expire{}), 1, "from_the_future", `{}`)
		}
		// A long tail and a rebuild would each leave a snapshot.
		w.state(w.host().Session("s"))
		w.elapse(0)
		w.is(w.host().Session("s").SetMode(w.ctx, "plan-mode"), turnstile.ErrTooOld)
		w.ok(errorOf(w.host().Rebuild(w.ctx)))
		w.is(w.host().Session("s").SetMode(w.ctx, "plan-mode"), turnstile.ErrTooOld)
	})
}
