package fsm_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/fsmtest"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// transition is one command of a random history, whether refused or not.
type transition struct {
	before  fsm.State
	command fsm.Command
	// spelt is the command as it was before Decide saw it.
	spelt string
	env   fsm.Env
	fsm.Decision
	err error
}

// histories runs random commands. For each history, watcher returns what checks
// each transition.
func histories(t *testing.T, watcher func(*rapid.T) func(transition)) {
	rapid.Check(t, func(t *rapid.T) {
		defer fsm.OnIllegalTransition(func(illegal string) { t.Fatalf("no machine has the transition %s", illegal) })()
		check, linked := watcher(t), rapid.IntRange(0, 3).Draw(t, "linked") < 3
		state, now := fsm.State{}, epoch0
		for range 80 {
			now = now.Add(rapid.SampledFrom([]time.Duration{time.Second, 0, -time.Second, 5 * time.Second, time.Minute}).Draw(t, "wait"))
			step := fsmtest.Next(t, state, linked)
			tr := transition{before: state, command: step.Command, spelt: spell(step.Command)}
			tr.env = fsm.Env{Session: "s", Time: now, Actor: operator, Key: step.Key, Epoch: step.Epoch}
			if tr.Decision, tr.err = fsm.Decide(state, tr.command, tr.env); tr.err != nil {
				tr.State = state
			}
			if len(tr.Events) > 0 {
				t.Log("=>", tr.command.CommandName(), described(tr.Events))
			}
			check(tr)
			state = tr.State
		}
	})
}

func spell(command fsm.Command) string {
	data, _ := json.Marshal(command) // Drawn commands hold valid JSON.
	return string(data)
}

func described(events []fsm.Event) (lines []string) {
	for _, event := range events {
		lines = append(lines, describe(event)+";")
	}
	return lines
}

func snapshotOf(t failer, state fsm.State) []byte {
	t.Helper()
	data, err := state.Snapshot()
	if err != nil {
		t.Fatalf("snapshot: %v", err)
	}
	return data
}

// throughStorage returns events as a reader of the log gets them.
func throughStorage(t failer, events []fsm.Event) []fsm.Event {
	t.Helper()
	return storedBy(t, operator, events)
}

func storedBy(t failer, actor fsm.Actor, events []fsm.Event) []fsm.Event {
	t.Helper()
	if len(events) == 0 {
		return nil
	}
	var stored []byte
	commit, err := codec.Commit(actor, events)
	if err == nil {
		stored, err = eventlog.Encode(commit)
	}
	if err == nil && !json.Valid(stored) {
		err = fmt.Errorf("not JSON: %q", stored)
	}
	if err == nil {
		commit, err = eventlog.Decode(stored)
	}
	if err == nil {
		events, err = codec.Events(commit, events[0].Version-1)
	}
	if err != nil {
		t.Fatalf("storing %.300v: %v", described(events), err)
	}
	return events
}

func fold(state fsm.State, events []fsm.Event) fsm.State {
	for _, event := range events {
		state = fsm.Evolve(state, event)
	}
	return state
}

func checkSentinel(t failer, err error) {
	t.Helper()
	kinds := []error{fsm.ErrInvalid, fsm.ErrTooLarge, fsm.ErrNotFound, fsm.ErrRefused}
	if err != nil && !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		t.Fatalf("%v matches no sentinel", err)
	}
}

func TestEventsAreInOrderAndErrorsMatchSentinels(t *testing.T) {
	histories(t, func(t *rapid.T) func(transition) {
		var last fsm.Event
		return func(tr transition) {
			checkSentinel(t, tr.err)
			for i, event := range tr.Events {
				if event.Version != last.Version+1 || event.Time.Before(last.Time) || event.Actor.ID == "" || event.Last != (i == len(tr.Events)-1) {
					t.Fatalf("%+v follows %+v", event, last)
				}
				last = event
			}
		}
	})
}

func TestEveryRequestEndsOnce(t *testing.T) {
	histories(t, func(t *rapid.T) func(transition) {
		open, seen := map[string]time.Time{}, map[string]bool{}
		return func(tr transition) {
			for _, event := range tr.Events {
				switch p := event.Data.(type) {
				case fsm.PermissionRequested:
					if seen[p.ID] {
						t.Fatalf("the id %s is used twice", p.ID)
					}
					open[p.ID], seen[p.ID] = p.Deadline, true
				case fsm.PermissionResolved:
					deadline, ok := open[p.Permission]
					if late := !deadline.IsZero() && !tr.env.Time.Before(deadline); !ok || late != (p.Outcome == fsm.Expired) {
						t.Fatalf("%s: open is %v, late is %v", describe(event), ok, late)
					}
					delete(open, p.Permission)
				case fsm.TurnEnded, fsm.AgentDetached, fsm.AgentAttached, fsm.SessionClosed, fsm.SessionReopened:
					if end, _ := tr.command.(fsm.EndTurn); len(open) > 0 && !end.Refused {
						t.Fatalf("%s leaves %v open", event.Type(), open)
					}
				}
			}
			s := tr.State
			if len(s.Pending) != len(open) || s.OpenRequests != len(open) || (s.Phase == fsm.RequiresAction) != (len(open) > 0) ||
				s.Turn.Cancelled && len(open) > 0 || s.InTurn != (s.Turn.Started > 0) {
				t.Fatalf("%v are open in %+v", open, s)
			}
		}
	})
}

func TestDecideIsPureAndAgreesWithEvolve(t *testing.T) {
	histories(t, func(t *rapid.T) func(transition) {
		var previous fsm.State
		frozen := snapshotOf(t, previous)
		return func(tr transition) {
			// The state before the last one shares memory with it, so it is checked too.
			older := snapshotOf(t, previous)
			again, _ := fsm.Decide(tr.before, tr.command, tr.env)
			folded := fold(tr.before, tr.Events)
			switch {
			case !bytes.Equal(frozen, snapshotOf(t, tr.before)) || !bytes.Equal(older, snapshotOf(t, previous)):
				t.Fatalf("a state was changed")
			case tr.spelt != spell(tr.command):
				t.Fatalf("the command was changed")
			case !reflect.DeepEqual(again.Events, tr.Events):
				t.Fatalf("a second decision gave %v", described(again.Events))
			case !reflect.DeepEqual(folded, tr.State):
				t.Fatalf("folding gives\n%+v, not\n%+v", folded, tr.State)
			}
			previous, frozen = tr.before, snapshotOf(t, tr.State)
		}
	})
}

func TestSnapshotPlusTailEqualsReplay(t *testing.T) {
	histories(t, func(t *rapid.T) func(transition) {
		var replayed, resumed fsm.State
		return func(tr transition) {
			if rapid.IntRange(0, 5).Draw(t, "snapshot") == 0 {
				var err error
				if resumed, err = codec.State(snapshotOf(t, resumed)); err != nil {
					t.Fatalf("%v", err)
				}
			}
			stored := throughStorage(t, tr.Events)
			replayed, resumed = fold(replayed, stored), fold(resumed, stored)
			if !reflect.DeepEqual(replayed, tr.State) || !reflect.DeepEqual(resumed, tr.State) {
				t.Fatalf("decided  %+v\nreplayed %+v\nresumed  %+v", tr.State, replayed, resumed)
			}
		}
	})
}

func TestNoAllowWinsAboveTheCeiling(t *testing.T) {
	histories(t, func(t *rapid.T) func(transition) {
		var limit, shown, confirmed fsm.Level
		return func(tr transition) {
			for _, event := range tr.Events {
				switch p := event.Data.(type) {
				case fsm.PolicySet:
					limit = p.Ceiling
				case fsm.SessionReset:
					shown, confirmed = "", ""
				case fsm.ModeChanged:
					if shown = p.Level; !p.Inferred {
						confirmed = p.Level
					}
				case fsm.ChangeConfirmed:
					if p.Setting == fsm.SettingMode {
						confirmed = shown
					}
				case fsm.PermissionResolved:
					if p.Allowed() && limit != "" && (shown.Compare(limit) > 0 || confirmed.Compare(limit) > 0) {
						t.Fatalf("%s at %q and %q, above %s", describe(event), shown, confirmed, limit)
					}
				}
			}
			if above := limit != "" && (shown.Compare(limit) > 0 || confirmed.Compare(limit) > 0); above && tr.State.CheckPrompt() == nil {
				t.Fatalf("a prompt is admitted at %q and %q, above %s", shown, confirmed, limit)
			}
		}
	})
}

// noWider reports whether a mode is certainly no wider than another.
func noWider(mode, than fsm.Mode) bool {
	return mode.ID == than.ID || mode.Level == fsm.LevelPlan || than.Level.Known() && mode.Level.Compare(than.Level) <= 0
}

func TestAnInferredModeWidensNoAnswerAndNoRestore(t *testing.T) {
	histories(t, func(t *rapid.T) func(transition) {
		switched := false
		return func(tr transition) {
			// After an allowed switch of mode, a narrow inferred mode counts as confirmed.
			for _, event := range tr.Events {
				p, ok := event.Data.(fsm.PermissionResolved)
				switched = switched || ok && p.Allowed() && p.Kind == fsm.KindSwitchMode
			}
			honest, env := tr.State, fsm.Env{Session: "s", Time: tr.env.Time, Actor: operator, Epoch: tr.State.Link.Epoch}
			if switched || !honest.Link.Live || honest.Inferred || honest.Mode == "" || honest.AboveCeiling() {
				return
			}
			decide := func(s fsm.State, command fsm.Command) fsm.Decision {
				decision, err := fsm.Decide(s, command, env)
				if err != nil {
					t.Fatalf("%v", err)
				}
				return decision
			}
			claim := rapid.SampledFrom(fsmtest.Modes()).Draw(t, "claim").ID
			talked := decide(honest, inferred(claim)).State

			ask := fsmtest.Ask(t)
			ask.Key = ""
			allowed := func(s fsm.State) bool {
				decision := decide(s, ask)
				resolution, _ := decision.State.Resolution(decision.Permission)
				return resolution.Allowed()
			}
			if allowed(talked) && !allowed(honest) {
				t.Fatalf("claiming %s allows %+v", claim, ask)
			}

			crash := loaded(fsm.Report{Mode: "unheard-of"})
			crash.ID = "again"
			target := func(s fsm.State) fsm.Mode {
				wish := decide(s, crash).State.Setting(fsm.SettingMode).Wish
				return fsm.Mode{ID: wish.Value, Level: wish.Level}
			}
			current := fsm.Mode{ID: honest.Mode, Level: honest.Level}
			if got := target(talked); got.ID != "" && !noWider(got, target(honest)) && !noWider(got, current) {
				t.Fatalf("claiming %s restores %v, not %v", claim, got, target(honest))
			}
		}
	})
}

// Between a load and the first prompt that it admits, the mode may only become
// one that is no wider than before, or one that somebody requested.
func TestNoCrashWidensTheModeSilently(t *testing.T) {
	histories(t, func(t *rapid.T) func(transition) {
		var confirmed, before fsm.Mode
		var requested []fsm.Mode
		restoring, exempt := false, false
		return func(tr transition) {
			if attach, ok := tr.command.(fsm.Attach); ok && len(tr.Events) > 0 {
				if !restoring {
					before, exempt = confirmed, confirmed.ID == ""
				}
				restoring = attach.How != fsm.OpenedNew
			}
			// The ceiling chooses for a session whose earlier mode it does not permit,
			// and for one that is above it with nothing left to restore.
			holds := tr.State.Blocked != "" || slices.ContainsFunc(tr.State.Settings, func(s fsm.Setting) bool { return s.Wish.Restore })
			if limit := tr.State.Policy.Ceiling; limit != "" && before.Level.Compare(limit) > 0 || tr.State.AboveCeiling() && !holds {
				exempt = true
			}
			for _, event := range tr.Events {
				// What the ceiling has chosen is then kept like any other wish.
				asked := event.Actor == operator || (!restoring || exempt) && event.Actor.ID == string(fsm.ViaCeiling)
				if p, ok := event.Data.(fsm.ChangeRequested); ok && p.Setting == fsm.SettingMode && asked {
					requested = append(requested, fsm.Mode{ID: p.Value, Level: p.Level})
				}
			}
			if !tr.State.Inferred {
				confirmed = fsm.Mode{ID: tr.State.Mode, Level: tr.State.Level}
			} else if i := slices.IndexFunc(tr.Events, isConfirmedMode); i >= 0 {
				p := tr.Events[i].Data.(fsm.ModeChanged)
				confirmed = fsm.Mode{ID: p.Mode, Level: p.Level}
			}
			if tr.State.CheckPrompt() != nil {
				return
			}
			covers := func(m fsm.Mode) bool { return noWider(confirmed, m) }
			if restoring && !exempt && !covers(before) && !slices.ContainsFunc(requested, covers) {
				t.Fatalf("a prompt is admitted in %v; the session was in %v, and %v were requested", confirmed, before, requested)
			}
			if restoring = false; tr.State.Setting(fsm.SettingMode).Wish.ID == "" {
				requested = nil
			}
		}
	})
}

// Whatever happens, a prompt never meets an option that holds permissions at a value
// above the ceiling, nor one that a load has widened and nobody has asked for.
func TestAnOptionThatHoldsPermissionsIsGuarded(t *testing.T) {
	histories(t, func(t *rapid.T) func(transition) {
		offBeforeLoad := false
		return func(tr transition) {
			setting := tr.State.Setting(fsmtest.ApproveAll)
			if attach, ok := tr.command.(fsm.Attach); ok && len(tr.Events) > 0 {
				was := tr.before.Setting(fsmtest.ApproveAll)
				offBeforeLoad = attach.How != fsm.OpenedNew && (offBeforeLoad || was.Value == "off" && was.Wish.ID == "")
			}
			requested := slices.ContainsFunc(tr.Events, func(e fsm.Event) bool {
				p, ok := e.Data.(fsm.ChangeRequested)
				return ok && p.Setting == fsmtest.ApproveAll && e.Actor == operator
			})
			offBeforeLoad = offBeforeLoad && !requested && !setting.Gone
			if tr.State.CheckPrompt() != nil {
				return
			}
			if setting.Catalog.Permissions && setting.Value == "on" && (offBeforeLoad || tr.State.Policy.Ceiling != "") {
				t.Fatalf("a prompt is admitted with %+v", setting)
			}
			offBeforeLoad = false
		}
	})
}

func isConfirmedMode(event fsm.Event) bool {
	p, ok := event.Data.(fsm.ModeChanged)
	return ok && !p.Inferred
}

func TestAGrantMatchesNothingButItsOwnRequest(t *testing.T) {
	// Few short values, so that requests are often equal, or differ only in where a text stands.
	text := rapid.SampledFrom([]string{"", "a", "1:a", "aa", "0:"})
	value := rapid.SampledFrom([]string{``, `"a"`, `1`, `1.0`, `["a"]`, `{"a":1}`, `{"a":"1"}`, `{"\ud800":1}`, `{"\ud801":1}`, `9007199254740992`, `9007199254740993`})
	edit := func(t *rapid.T, ask fsm.Ask) fsm.Ask {
		for range rapid.IntRange(0, 3).Draw(t, "edits") {
			switch field := rapid.IntRange(0, 6).Draw(t, "field"); field {
			case 0:
				ask.Input = []byte(value.Draw(t, "input"))
			case 1:
				ask.Content = []byte(value.Draw(t, "content"))
			case 2:
				ask.Paths = rapid.SliceOfN(text, 0, 2).Draw(t, "paths")
			default:
				*[]*string{&ask.Title, &ask.Description, &ask.Tool, (*string)(&ask.Kind)}[field-3] = text.Draw(t, "text")
			}
		}
		return ask
	}
	rapid.Check(t, func(rt *rapid.T) {
		own := edit(rt, fsm.Ask{})
		s := given(t, unlinked("ask"), own, remember(allow("p1")))
		for range 20 {
			other := edit(rt, own)
			same := fmt.Sprintf("%q", []any{own.Kind, own.Tool, own.Title, own.Description, own.Input, own.Content, own.Paths}) ==
				fmt.Sprintf("%q", []any{other.Kind, other.Tool, other.Title, other.Description, other.Input, other.Content, other.Paths})
			if allowed := s.outcome(other) == fsm.Allowed; allowed != same {
				rt.Fatalf("a grant for %+v answers %+v with %v", own, other, allowed)
			}
		}
	})
}
