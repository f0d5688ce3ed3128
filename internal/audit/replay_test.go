package audit_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

const rules = `rules:
  - {name: routine, effect: allow, commands: ["ls *"]}
  - {name: ship, effect: ask, commands: ["git push *"]}
  - {name: never, effect: deny, commands: ["rm *"]}
  - {name: red, effect: allow, commands: [make], labels: {team: red}}
  - {name: source, effect: allow, kinds: [edit], paths: ["src/**"]}`

func (s store) replay() projections.Replay {
	return testkit.Must(s.ReplayPolicy(s.Context(), []byte(rules), time.Time{}))
}

func counts(r projections.Replay) [5]int { return [5]int{r.Requests, r.Allow, r.Ask, r.Deny, r.None} }

func TestAReplayJudgesAsAHostWouldHave(t *testing.T) {
	allowed, asked, denied, none := [5]int{1, 1}, [5]int{1, 0, 1}, [5]int{1, 0, 0, 1}, [5]int{1, 0, 0, 0, 1}
	long := strings.Repeat("a", fsm.MaxTextBytes)
	titled := func(title string, isCommand bool) fsm.Ask {
		return fsm.Ask{Title: title, TitleIsCommand: isCommand, Kind: fsm.KindExecute}
	}
	padded := func(command string) fsm.Ask {
		return fsm.Ask{Kind: fsm.KindExecute, Input: []byte(`{"command":"` + command + `","pad":"` + long + `"}`)}
	}
	forPerson := running("ls")
	forPerson.ForPerson = true
	for name, c := range map[string]struct {
		ask  fsm.Ask
		want [5]int
	}{
		"an allow":                  {running("ls -l"), allowed},
		"an ask":                    {running("ls && git push"), asked},
		"a title that is a command": {titled("ls", true), allowed},
		"another title":             {titled("ls", false), none},
		"a command that was cut":    {titled("ls "+long, true), none},
		"a preview":                 {padded("ls"), none},
		"a preview that is denied":  {padded("rm x"), denied},
		"one for a person":          {forPerson, none},
		"a path":                    {fsm.Ask{Kind: fsm.KindEdit, Paths: []string{"/project/src/a"}}, allowed},
		"a path in a directory":     {fsm.Ask{Kind: fsm.KindEdit, Dir: "src", Paths: []string{"a"}}, allowed},
		"a path in another one":     {fsm.Ask{Kind: fsm.KindEdit, Dir: "/other", Paths: []string{"src/a"}}, none},
		"a directory that was cut":  {fsm.Ask{Kind: fsm.KindExecute, Dir: strings.Repeat("a/", fsm.MaxPathBytes), Input: running("ls").Input}, none},
		"a path that was cut":       {fsm.Ask{Kind: fsm.KindEdit, Paths: []string{"/project/src/" + long[:fsm.MaxPathBytes]}}, none},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, "s")
			s.do("s", c.ask)
			testkit.Same(t, counts(s.replay()), c.want)
		})
	}
}

func TestAReplayTakesLabelsAndTheDirectoryAsTheyWere(t *testing.T) {
	s := newStore(t, "s")
	edit := fsm.Ask{Kind: fsm.KindEdit, Paths: []string{"/project/src/a"}}
	s.do("s", running("make"))
	s.do("s", edit)
	s.do("s", fsm.Label{Labels: map[string]string{"team": "red"}})
	s.do("s", fsm.Open{Cwd: "/other", How: fsm.OpenedAgain})
	s.do("s", running("make"))
	s.do("s", edit)
	testkit.Same(t, counts(s.replay()), [5]int{4, 2, 0, 0, 2})
}

func TestOnlyAPersonsOppositeAnswerIsOverruled(t *testing.T) {
	s := newStore(t, "s")
	for _, c := range []struct {
		command string
		effect  fsm.Effect
		actor   string
	}{
		{"ls one", fsm.Deny, "user:a"}, {"rm two", fsm.Allow, "user:a"}, {"ls", fsm.Allow, "user:a"},
		{"rm x", fsm.Deny, "user:a"}, {"git push", fsm.Deny, "user:a"}, {"ls", fsm.Deny, "service:bot"},
	} {
		s.answer("s", s.do("s", running(c.command)).Permission, c.effect, c.actor)
	}
	head := testkit.Must(s.Log().Head(t.Context()))
	var got []string
	for _, o := range s.replay().Overruled {
		got = append(got, o.Command+" "+string(o.Verdict)+" "+o.Rule)
	}
	testkit.Same(t, got, []string{"ls one allow routine", "rm two deny never"})
	testkit.Same(t, testkit.Must(s.Log().Head(t.Context())), head)
	testkit.Same(t, testkit.Must(s.ReplayPolicy(t.Context(), []byte(rules), time.Now().Add(time.Hour))).Requests, 0)
	_, err := s.ReplayPolicy(t.Context(), []byte("rulez: []"), time.Time{})
	testkit.Same(t, errors.Is(err, fsm.ErrInvalid), true)
}

// The requests are as the first release stored them, with the command only in the input.
func TestAReplayListsTheFirstOverruledAndCountsAll(t *testing.T) {
	s := newStore(t)
	events := []fsm.Payload{fsm.CallRecorded{Command: "ls"}}
	for i := range 1001 {
		id := "p" + strconv.Itoa(i+1)
		events = append(events,
			fsm.PermissionRequested{Request: fsm.Request{
				ID: id, Kind: fsm.KindExecute, Input: running("ls").Input, Options: []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}},
			}},
			fsm.PermissionResolved{Resolution: fsm.Resolution{Permission: id, Outcome: fsm.Denied, Via: fsm.ViaAnswer}})
	}
	s.forge("s", events...)
	replay := s.replay()
	testkit.Same(t, []int{replay.Requests, replay.Allow, replay.OverruledCount, len(replay.Overruled)}, []int{1001, 1001, 1001, 1000})
	testkit.Same(t, replay.Overruled[0].Command, "ls")
}
