package audit_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

// crowd is more rows than the queue holds.
const crowd = 8200

type store struct {
	*testing.T
	*turnstile.Host
}

func storeOn(t *testing.T, log eventlog.Log) store {
	return store{t, testkit.NewHost(t, log, turnstile.WithoutSweep())}
}

func newStore(t *testing.T, sessions ...string) store {
	s := storeOn(t, testkit.NewLog(t))
	for _, id := range sessions {
		s.do(id, fsm.Init{Cwd: "/project"})
	}
	return s
}

func (s store) do(session string, command fsm.Command, options ...turnstile.CallOption) turnstile.Result {
	s.Helper()
	result, err := s.Session(session).Do(s.Context(), command, options...)
	testkit.OK(s, err)
	return result
}

func (s store) answer(session, permission string, effect fsm.Effect, actor string) {
	s.Helper()
	kind, id, _ := strings.Cut(actor, ":")
	s.do(session, fsm.Answer{Permission: permission, Effect: effect}, turnstile.As(fsm.Actor{Kind: kind, ID: id}))
}

// forge stores a new session's events as they are, many in a commit.
func (s store) forge(session string, payloads ...fsm.Payload) {
	s.Helper()
	var events []fsm.Event
	for i, payload := range append([]fsm.Payload{fsm.SessionInitialized{}}, payloads...) {
		events = append(events, fsm.Event{Session: session, Version: uint64(i + 1), Time: time.Now(), Data: payload})
	}
	var position eventlog.Position
	for chunk := range slices.Chunk(events, 1000) {
		position = testkit.Must(s.Log().Append(s.Context(), testkit.Must(codec.Commit(fsm.Actor{}, chunk)), position))
	}
}

func (s store) fillQueue() {
	s.forge("busy", slices.Repeat([]fsm.Payload{fsm.CallRecorded{Command: "ls"}}, crowd)...)
}

func running(command string) fsm.Ask {
	return fsm.Ask{Title: "Run", Kind: fsm.KindExecute, Input: fmt.Appendf(nil, `{"command":%q}`, command)}
}

func (s store) rows(query projections.AuditQuery) (rows []projections.AuditRow, _ error) {
	for row, err := range s.Audit(s.Context(), query) {
		if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// brief returns a line for each run of equal rows.
func brief(rows []projections.AuditRow) (lines []string) {
	for _, r := range rows {
		lines = append(lines, strings.Join(append([]string{r.Session, r.Command, string(r.Outcome)}, r.Approvers.List()...), " "))
	}
	return slices.Compact(lines)
}

func (s store) lists(query projections.AuditQuery, want ...string) {
	s.Helper()
	testkit.Same(s, brief(testkit.Must(s.rows(query))), want)
}

func TestRowsAreInOrderAndAgreeWithEachSessionsAuditHoweverLateTheyEnd(t *testing.T) {
	t.Parallel()
	server := testkit.Must(embedded.Open(t.Context(), t.TempDir()))
	t.Cleanup(func() { testkit.OK(t, server.Close()) })
	for name, log := range map[string]eventlog.Log{"memory": testkit.NewLog(t), "server": server} {
		t.Run(name, func(t *testing.T) {
			s := storeOn(t, log)
			applied := testkit.Must(s.ApplyPolicy(t.Context(), []byte(`rules:
  - {name: ship, effect: ask, commands: ["git push *"], approvals: 2}
  - {name: routine, effect: allow, commands: [ls]}`)))
			s.do("a", fsm.Init{})
			link := turnstile.InEpoch(s.do("b", fsm.Attach{ID: "link"}).State.Link.Epoch)
			linked := running("make")
			linked.Options = []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}}
			s.do("a", running("never"))
			s.do("b", linked, link)
			s.do("a", running("git push half"))
			s.do("a", running("git push whole"))
			s.do("b", linked, link)
			s.answer("a", "p3", fsm.Allow, "user:first")
			s.fillQueue()
			s.do("a", running("ls"))
			s.answer("a", "p2", fsm.Allow, "user:first")
			s.answer("a", "p3", fsm.Allow, "user:second")
			s.answer("b", "p1", fsm.Allow, "user:first")
			s.do("b", fsm.Release{Permission: "p1", Option: "yes"}, link)
			s.answer("b", "p2", fsm.Allow, "user:second")

			rows := testkit.Must(s.rows(projections.AuditQuery{}))
			testkit.Same(t, brief(rows), []string{
				"a never pending", "b make allowed user:first", "a git push half pending user:first",
				"a git push whole allowed user:first user:second", "b make allowed user:second", "busy ls unasked", "a ls allowed",
			})
			testkit.Same(t, len(rows), crowd+6)
			testkit.Same(t, rows[1].Told, "yes")
			testkit.Same(t, rows[crowd+5].PolicyVersion, applied.State.Version)
			entries := map[string][]projections.AuditEntry{}
			for _, row := range rows {
				entries[row.Session] = append(entries[row.Session], row.AuditEntry)
			}
			for _, id := range []string{"a", "b"} {
				testkit.Same(t, testkit.Must(s.Session(id).Audit(t.Context())), entries[id])
				for i := range entries[id] {
					testkit.Same(t, testkit.Must(s.Session(id).AuditPage(t.Context(), uint64(i), 1)).Items, entries[id][i:i+1])
				}
			}
		})
	}
}

func TestFiltersGoByTheTimeOfTheRequest(t *testing.T) {
	s := newStore(t, "s")
	red := map[string]string{"team": "red"}
	s.do("s", running("one"))
	s.do("s", fsm.Label{Labels: red})
	s.do("s", running("two"))
	s.do("s", fsm.Label{Labels: map[string]string{"team": "blue"}})
	s.answer("s", "p2", fsm.Deny, "user:a")
	s.lists(projections.AuditQuery{Labels: red}, "s two denied")
	s.lists(projections.AuditQuery{Outcome: fsm.Pending}, "s one pending")

	first := testkit.Must(s.rows(projections.AuditQuery{}))[0].Time
	s.lists(projections.AuditQuery{Until: first})
	s.lists(projections.AuditQuery{Since: first, Until: first.Add(time.Hour)}, "s one pending", "s two denied")
	s.lists(projections.AuditQuery{Since: first.Add(time.Hour)})
	for _, query := range []projections.AuditQuery{{Outcome: "allow"}, {Since: first, Until: first.Add(-1)}} {
		_, err := s.rows(query)
		testkit.Same(t, errors.Is(err, eventlog.ErrInvalid), true)
	}
}

// unpurged is a log whose erasures leave the history in place.
type unpurged struct{ eventlog.Log }

func (unpurged) Purge(context.Context, string, eventlog.Position) error { return nil }

func TestErasedAndDamagedSessionsAreLeftOut(t *testing.T) {
	s := newStore(t, "erased", "half", "bad", "sound")
	for _, id := range []string{"erased", "half", "bad"} {
		s.do(id, running("secret"))
	}
	rotten := s.do("bad", running("secret")).Position
	s.forge("garbled", fsm.CallRecorded{}, fsm.Unknown{Type: "mode_changed", Data: []byte(`{"mode":7}`)})
	s.do("sound", running("ls"))
	testkit.OK(t, s.Session("erased").Erase(t.Context()))
	testkit.OK(t, storeOn(t, unpurged{s.Log()}).Session("half").Erase(t.Context()))

	s = storeOn(t, testkit.Rotten(s.Log(), rotten))
	rows, err := s.rows(projections.AuditQuery{})
	testkit.Same(t, brief(rows), []string{"sound ls pending"})
	if !errors.Is(err, eventlog.ErrCorrupt) || !strings.Contains(err.Error(), `left out session "bad", session "garbled";`) {
		t.Errorf("got %v", err)
	}
	replay, err := s.ReplayPolicy(t.Context(), []byte("{}"), time.Time{})
	if !errors.Is(err, eventlog.ErrCorrupt) || replay.Requests != 1 || len(replay.Damaged) != 2 {
		t.Errorf("got %+v, %v", replay, err)
	}
}

// interrupted is a log on which something happens just before a session is read.
type interrupted struct {
	eventlog.Log
	by func()
}

func (l interrupted) Read(ctx context.Context, session string, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	l.by()
	return l.Log.Read(ctx, session, after)
}

func TestAnErasureThatOvertakesTheAuditIsNoDamage(t *testing.T) {
	s := newStore(t, "s")
	s.do("s", running("secret"))
	s.fillQueue()
	s.answer("s", "p1", fsm.Allow, "user:a")
	erase := func() { testkit.OK(t, s.Session("s").Erase(t.Context())) }
	storeOn(t, interrupted{s.Log(), erase}).lists(projections.AuditQuery{}, "busy ls unasked")
}

func TestAnAuditCanBeLeftAndEndsWithItsHost(t *testing.T) {
	s := newStore(t, "s")
	s.do("s", running("one"))
	s.do("s", running("two"))
	for _, err := range s.Audit(t.Context(), projections.AuditQuery{}) {
		testkit.OK(t, err)
		break
	}
	testkit.OK(t, s.Close())
	_, err := s.rows(projections.AuditQuery{})
	testkit.Same(t, errors.Is(err, turnstile.ErrClosed), true)
}
