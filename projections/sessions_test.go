package projections_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

// roster feeds a list, and folds the same summaries plainly.
type roster struct {
	list   projections.Sessions
	folded map[string]fsm.Summary
}

func (r *roster) apply(t testkit.Failer, session string, data fsm.Payload) {
	event := fsm.Event{Session: session, Version: r.folded[session].Version + 1, Time: time.Unix(1, 0).UTC(), Data: data}
	testkit.OK(t, r.list.Apply(context.Background(), event))
	r.folded[session] = r.folded[session].Evolve(event)
	if r.folded[session].Erased {
		delete(r.folded, session)
	}
}

func (r *roster) scan(query projections.Query) (found []fsm.Summary) {
	for _, id := range slices.Sorted(maps.Keys(r.folded)) {
		session := r.folded[id]
		matches := (query.Session == "" || query.Session == id) && (query.Phase == "" || query.Phase == session.Phase)
		for key, value := range query.Labels {
			matches = matches && session.Labels[key] == value
		}
		if matches {
			found = append(found, session)
		}
	}
	return found
}

func (r *roster) pages(query projections.Query) (found []fsm.Summary) {
	for {
		page := testkit.Must(r.list.List(query))
		found = append(found, page.Items...)
		if page.Next == "" {
			return found
		}
		query.After = page.Next
	}
}

func TestPagesAgreeWithAScanThroughEveryChange(t *testing.T) {
	ids := rapid.SampledFrom([]string{"a", "a\x00", "ab", "b", "c", "é"})
	labels := func(values ...string) *rapid.Generator[map[string]string] {
		return rapid.MapOfN(rapid.SampledFrom([]string{"k", "k1", "l"}), rapid.SampledFrom(values), 1, 3)
	}
	rapid.Check(t, func(t *rapid.T) {
		r := &roster{folded: map[string]fsm.Summary{}}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				id, labels := ids.Draw(t, "id"), labels("1", "11").Draw(t, "labels")
				changes := []fsm.Payload{
					fsm.LabelsChanged{Labels: labels}, fsm.LabelsChanged{}, fsm.TurnStarted{}, fsm.TurnEnded{}, fsm.SessionClosed{}, fsm.SessionErased{},
				}
				if r.folded[id].Version == 0 {
					changes = []fsm.Payload{fsm.SessionInitialized{Labels: labels}, fsm.SessionInitialized{}}
				}
				r.apply(t, id, rapid.SampledFrom(changes).Draw(t, "event"))
			},
			"checkpoint": func(*rapid.T) { testkit.Must(r.list.Checkpoint()) },
			"restore":    func(t *rapid.T) { testkit.OK(t, r.list.Restore(testkit.Must(r.list.Checkpoint()))) },
			"list": func(t *rapid.T) {
				query := projections.Query{
					Session: rapid.SampledFrom([]string{"", "", "", "ab"}).Draw(t, "session"),
					Phase:   rapid.SampledFrom([]fsm.Phase{"", "", fsm.Idle, fsm.Running, fsm.Closed}).Draw(t, "phase"),
					Limit:   rapid.IntRange(0, 2).Draw(t, "limit"),
				}
				testkit.Same(t, r.pages(query), r.scan(query))
				query.Labels = labels("", "1", "11").Draw(t, "labels")
				testkit.Same(t, r.pages(query), r.scan(query))
			},
		})
	})
}

// A row has a field of its own for each of a summary's.
func TestEveryFieldOfASummaryIsKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		summary := rapid.MakeCustom[fsm.Summary](rapid.MakeConfig{Types: map[reflect.Type]*rapid.Generator[any]{
			reflect.TypeFor[time.Time](): rapid.Just(time.Unix(1, 2).UTC()).AsAny(),
		}}).Draw(t, "summary")
		summary.ID, summary.Erased = "s", false
		var list projections.Sessions
		testkit.OK(t, list.Restore(testkit.Must(json.Marshal(map[string]fsm.Summary{"s": summary}))))
		got, _ := list.Get("s")
		testkit.Same(t, got, summary, cmpopts.EquateEmpty())
	})
}

// Sorting the sessions again would show in the allocations.
func TestAPageAfterAWriteCostsTheSameInALongerList(t *testing.T) {
	common, rare := map[string]string{"team": "a"}, map[string]string{"team": "a", "ticket": "1"}
	cost := func(sessions int, query projections.Query) float64 {
		r := &roster{folded: map[string]fsm.Summary{}}
		for i := range sessions {
			r.apply(t, fmt.Sprint("s", i), fsm.SessionInitialized{Labels: common})
		}
		r.apply(t, "z", fsm.SessionInitialized{Labels: rare})
		r.apply(t, "z", fsm.SessionClosed{})
		if query.Limit == 0 {
			testkit.Same(t, r.list.Candidates(query), 1)
		}
		return testing.AllocsPerRun(20, func() {
			r.apply(t, fmt.Sprint("new", len(r.folded)), fsm.SessionInitialized{})
			testkit.Same(t, len(testkit.Must(r.list.List(query)).Items), 1)
		})
	}
	for _, query := range []projections.Query{{Limit: 1}, {Session: "z"}, {Labels: rare}, {Labels: common, Phase: fsm.Closed}} {
		if short, long := cost(50, query), cost(5000, query); long > 2*short {
			t.Errorf("%+v takes %v allocations among 50 sessions, and %v among 5000", query, short, long)
		}
	}
}

func TestASearchGoesThroughALongListWithoutAllocatingForEachSession(t *testing.T) {
	const sessions = 20_000
	r := &roster{folded: map[string]fsm.Summary{}}
	labels := map[string]string{"team": "a", "env": "prod"}
	for i := range sessions {
		r.apply(t, fmt.Sprintf("s%05d", i), fsm.SessionInitialized{Cwd: fmt.Sprintf("/Ü/%d/", i%1000), Labels: labels})
	}
	for _, query := range []projections.Query{{}, {Labels: labels, Phase: fsm.Idle}} {
		query.Search, query.Limit = "ü/23/ team=a", 7
		testkit.Same(t, len(r.pages(query)), sessions/1000)
		query.Search = "team=a nothing"
		if allocations := testing.AllocsPerRun(2, func() { testkit.Must(r.list.List(query)) }); allocations > sessions/20 {
			t.Errorf("%+v takes %v allocations", query, allocations)
		}
	}
}

func TestACheckpointHoldsOneMomentWhileEventsGoOn(t *testing.T) {
	r := &roster{folded: map[string]fsm.Summary{}}
	for i := range 100 {
		r.apply(t, fmt.Sprintf("s%02d", i), fsm.SessionInitialized{})
	}
	var applying sync.WaitGroup
	defer applying.Wait()
	applying.Go(func() {
		for i := range 20_000 {
			r.apply(t, fmt.Sprintf("s%02d", i%100), fsm.TurnEnded{})
		}
	})
	for range 50 {
		var copied projections.Sessions
		testkit.OK(t, copied.Restore(testkit.Must(r.list.Checkpoint())))
		// Each round of events goes from the first session to the last.
		rows := testkit.Must(copied.List(projections.Query{})).Items
		descending := slices.IsSortedFunc(rows, func(a, b fsm.Summary) int { return cmp.Compare(b.Version, a.Version) })
		if !descending || rows[0].Version > rows[99].Version+1 {
			t.Fatalf("the list never held %v", rows)
		}
	}
}
