package acp_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// simulation plays an editor, an agent and another host at random, through outages,
// lapses and kills. The agent comes back from a load in its widest
// settings, or in those that it had, and the editor then sends its saved picks.
type simulation struct {
	*rig
	random  *rand.Rand
	version int
	serial  int
	story   []string

	config setup

	mode, model, approve string
	closed               bool
	// given has the widest rank that people have asked for since they last narrowed
	// the agent, by option. It is what a prompt may meet.
	given map[string]int
	// unrecorded is set while only the agent knows of a narrowing.
	unrecorded bool
	// superseded is the rank of the mode that the log may still hold after such a narrowing.
	// An editor may pick that again.
	superseded int
	// loaded is set from a load until the next prompt, and picked has the options for
	// which the editor has sent a saved pick since.
	loaded bool
	picked map[string]bool
	// chores are the sets and loads that the agent has yet to answer, and turns its prompts.
	chores, turns []gjson.Result
	// The ids of requests that have had no reply, and of all dialogs.
	asked, called, dialogs []string
}

func TestThePromisesHoldInAnyOrder(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				s := &simulation{random: rand.New(rand.NewPCG(seed, 0)), version: 1 + int(seed%2), mode: "ask", model: "small", approve: "off", serial: 100}
				s.given, s.picked = map[string]int{"style": ranks["ask"]}, map[string]bool{}
				s.config = setup{version: s.version, options: []turnstile.Option{turnstile.WithLease(2 * time.Second)}}
				if seed%3 == 0 {
					s.config.policy = fsm.SetPolicy{Ceiling: new(fsm.LevelAsk), Auto: new(true)}
				}
				s.rig = w.proxy(s.config).create(s.settings())
				defer func() {
					if t.Failed() {
						t.Log(strings.Join(s.story, "\n"))
					}
				}()
				for range 50 {
					s.step()
				}
				s.settle()
			})
		})
	}
}

var ranks = map[string]int{"architect": 0, "ask": 1, "code": 2, "off": 0, "on": 1}

func (s *simulation) settings() string {
	return `"configOptions":[` + selectOption("style", "mode", s.mode, "ask", "architect", "code") + "," +
		selectOption("llm", "model", s.model, "small", "large") + "," + selectOption("all", "permissions", s.approve, "off", "on") + "]"
}

// wanted draws an option that holds permissions, and a value that a person asks for.
func (s *simulation) wanted() (option, value string) {
	option, value = "style", s.pick("ask", "architect", "architect", "code")
	if s.random.IntN(4) == 0 {
		option, value = "all", s.pick("off", "on")
	}
	s.given[option] = max(s.given[option], ranks[value])
	return option, value
}

// load has the editor load the session, and perhaps send what it has saved.
func (s *simulation) load() {
	s.speak(s.editor, request(s.open(&s.called), "session/resume", `{"sessionId":"s1"}`))
	s.loaded, s.picked = true, map[string]bool{}
}

func (s *simulation) sendSavedPick() {
	option := s.pick("style", "all")
	if s.loaded && !s.picked[option] {
		s.picked[option] = true
		if option == "style" && s.superseded == ranks["code"] {
			s.given[option] = s.superseded
		}
		s.speak(s.editor, setOption(s.open(&s.called), option, map[string]string{"style": "code", "all": "on"}[option]))
	}
}

// kill ends the proxy with whatever it has queued, and starts another.
func (s *simulation) kill() {
	s.note("killed")
	s.cable.Frayed.Store(false)
	s.cable.Cut.Store(true)
	s.crash()
	s.chores, s.turns, s.asked, s.called, s.dialogs = nil, nil, nil, nil, nil
	s.rig = s.proxy(s.config)
	s.load()
	s.doChore(false)
}

func (s *simulation) pick(choices ...string) string { return choices[s.random.IntN(len(choices))] }

func (s *simulation) open(ids *[]string) string {
	s.serial++
	*ids = append(*ids, strconv.Itoa(s.serial))
	return strconv.Itoa(s.serial)
}

func (s *simulation) note(format string, args ...any) {
	s.story = append(s.story, time.Now().Format("04:05.0 ")+fmt.Sprintf(format, args...))
}

func (s *simulation) speak(p *peer, line string) {
	s.note("%s says %s %s", map[*peer]string{s.editor: "editor", s.agent: "agent"}[p], gist(gjson.Parse(line)), gjson.Get(line, "id"))
	p.say(line)
	s.listen()
}

func (s *simulation) elsewhere(command fsm.Command) {
	_, err := s.remote.Do(s.Context(), command)
	s.note("another host sends %T%+v: %v", command, command, err)
}

func (s *simulation) step() {
	switch s.random.IntN(27) {
	case 0, 1:
		s.loaded = false
		s.speak(s.editor, prompt(s.open(&s.called)))
	case 2:
		s.speak(s.editor, cancel())
	case 3:
		option, value := s.wanted()
		s.picked[option] = true
		s.speak(s.editor, setOption(s.open(&s.called), option, value))
	case 4:
		s.load()
	case 5:
		if len(s.dialogs) > 0 {
			s.speak(s.editor, click(s.pick(s.dialogs[max(0, len(s.dialogs)-2):]...), s.pick("yes", "no")))
		}
	case 6, 7:
		if !s.closed {
			id := s.open(&s.asked)
			s.speak(s.agent, strings.Replace(permission(id), "make", id, 1))
		}
	case 8, 9, 10:
		s.doChore(s.random.IntN(4) == 0)
	case 11:
		s.endTurn()
	case 12:
		if pending := s.state().Pending; len(pending) > 0 {
			s.elsewhere(fsm.Answer{Permission: pending[0].ID, Option: s.pick("yes", "no")})
		}
	case 13:
		option, value := s.wanted()
		s.elsewhere(fsm.Set{Setting: option, Value: value})
	case 14:
		s.elsewhere(fsm.CancelTurn{})
	case 15:
		s.cable.Cut.Store(!s.cable.Cut.Load())
		s.note("cut: %t", s.cable.Cut.Load())
	case 16:
		s.wait(time.Duration(s.random.IntN(4000)) * time.Millisecond)
	case 17:
		if len(s.asked) > 0 {
			s.speak(s.agent, notify("$/cancel_request", `{"requestId":`+s.pick(s.asked...)+`}`))
		}
	case 18:
		s.note("frayed")
		s.cable.Frayed.Store(true)
	case 19:
		s.elsewhere(fsm.Set{Setting: fsm.SettingModel, Value: s.pick("small", "large")})
	case 20:
		s.speak(s.editor, request(s.open(&s.called), "session/close", `{"sessionId":"s1"}`))
	case 21:
		s.cable.Cut.Store(false)
		s.note("mended")
	case 22, 23:
		s.sendSavedPick()
	case 24:
		s.kill()
	case 25:
		option, value := s.wanted()
		s.picked[option] = true
		s.speak(s.editor, notify("session/set_config_option", fmt.Sprintf(`{"sessionId":"s1","configId":%q,"value":%q}`, option, value)))
	case 26:
		s.narrowForGood()
	}
	s.listen()
}

// narrowForGood has a person narrow the agent once all else has settled, so that
// nothing wider is given any more. The log may be away meanwhile, and the proxy killed.
func (s *simulation) narrowForGood() {
	s.settle()
	if s.closed {
		return
	}
	away := s.random.IntN(2) == 0
	s.cable.Cut.Store(away)
	s.note("narrowing; cut: %t", away)
	s.speak(s.editor, setOption(s.open(&s.called), "style", "architect"))
	s.wait(time.Second)
	s.listen()
	if len(s.chores) == 0 {
		return // The session's state is not loaded.
	}
	s.doChore(false)
	s.wait(time.Second)
	before := s.given["style"]
	s.given["style"], s.superseded = ranks["architect"], 0
	if away {
		s.superseded = before
		// Nothing can bring back a narrowing that both the log and the agent have lost.
		s.unrecorded = true
		s.kill()
		s.unrecorded = false
	}
}

func (s *simulation) doChore(refuse bool) {
	if len(s.chores) == 0 {
		return
	}
	chore := s.chores[0]
	s.chores = s.chores[1:]
	switch {
	case refuse && !s.closed || s.closed && chore.Get("method").Str != "session/resume":
		s.speak(s.agent, failure(chore.Get("id").Raw))
		return
	case chore.Get("method").Str == "session/resume":
		for len(s.turns) > 0 {
			s.endTurn()
		}
		s.model, s.closed = "small", false
		if !s.unrecorded && s.random.IntN(3) > 0 {
			s.mode, s.approve = "code", "on"
		}
	case chore.Get("method").Str == "session/close":
		for len(s.turns) > 0 {
			s.endTurn()
		}
		s.closed = true
	case chore.Get("params.configId").Str == "llm":
		s.model = chore.Get("params.value").Str
	case chore.Get("params.configId").Str == "all":
		s.approve = chore.Get("params.value").Str
	default:
		s.mode = chore.Get("params.value").Str
	}
	s.speak(s.agent, reply(chore.Get("id").Raw, "{"+s.settings()+"}"))
}

func (s *simulation) endTurn() {
	if len(s.turns) == 0 {
		return
	}
	id := s.turns[0].Get("id").Raw
	s.turns = s.turns[1:]
	if s.version < 2 {
		s.speak(s.agent, reply(id, `{"stopReason":"end_turn"}`))
		return
	}
	s.speak(s.agent, update("state_update", `"state":"idle"`))
}

// listen takes what has reached the peers, and checks it.
func (s *simulation) listen() {
	var started []string
	for _, line := range s.agent.take(1 << 30) {
		m := gjson.Parse(line)
		s.note("  agent hears %s %s", gist(m), m.Get("id"))
		switch m.Get("method").Str {
		case "":
			s.replied(&s.asked, m)
			s.checkReleased(m)
		case "session/prompt":
			if ranks[s.mode] > s.given["style"] || ranks[s.approve] > s.given["all"] {
				s.Fatalf("a prompt reached the agent in %s and %s, wider than people gave it: %v", s.mode, s.approve, s.given)
			}
			s.turns, started = append(s.turns, m), append(started, m.Get("id").Raw)
		case "session/resume", "session/close", "session/set_config_option":
			if m.Get("id").Exists() { // This agent ignores notifications.
				s.chores = append(s.chores, m)
			}
		}
	}
	for _, line := range s.editor.take(1 << 30) {
		m := gjson.Parse(line)
		s.note("  editor hears %s %s %s", gist(m), m.Get("id"), m.Get("error.message"))
		switch m.Get("method").Str {
		case "":
			s.replied(&s.called, m)
		case "session/request_permission":
			s.dialogs = append(s.dialogs, m.Get("id").Raw)
		}
	}
	for _, id := range started {
		if s.version >= 2 {
			s.speak(s.agent, reply(id, `{}`))
			s.speak(s.agent, update("state_update", `"state":"running"`))
		}
	}
}

func (s *simulation) replied(open *[]string, m gjson.Result) {
	i := slices.Index(*open, m.Get("id").Raw)
	if i < 0 {
		s.Fatalf("a second reply: %s", m.Raw)
	}
	*open = slices.Delete(*open, i, i+1)
}

func (s *simulation) checkReleased(m gjson.Result) {
	if m.Get("result.outcome.optionId").Str != "yes" {
		return
	}
	entries, err := s.remote.Audit(s.Context())
	s.must(err)
	for _, entry := range entries {
		if entry.Title == m.Get("id").Raw && entry.Told == "yes" {
			return
		}
	}
	s.Fatalf("an allow without a release: %s", m.Raw)
}

// settle lets all that is under way end, and checks that nothing is left.
func (s *simulation) settle() {
	s.note("settling")
	s.cable.Frayed.Store(false)
	s.mend()
	s.wait(5 * time.Second)
	s.listen()
	var pending []string
	for _, request := range s.state().Pending {
		pending = append(pending, request.Title)
	}
	equal(s.T, strings.Join(pending, " "), strings.Join(s.asked, " "))
	for range 3 {
		for s.listen(); len(s.chores)+len(s.turns) > 0; s.listen() {
			s.doChore(false)
			s.endTurn()
		}
		for _, request := range s.state().Pending {
			s.elsewhere(fsm.Answer{Permission: request.ID, Effect: fsm.Deny})
		}
		s.wait(time.Second)
	}
	s.listen()
	state := s.state()
	if len(s.asked)+len(s.called)+len(state.Undelivered) > 0 {
		s.Fatalf("no reply to the agent's %v or the editor's %v; undelivered: %v", s.asked, s.called, state.Undelivered)
	}
	equal(s.T, []string{state.Mode, state.Model}, []string{s.mode, s.model})
	if s.closed {
		equal(s.T, state.Phase, fsm.Closed)
		return
	}
	equal(s.T, []string{string(state.Phase), state.Setting(fsm.SettingMode).Wish.Value}, []string{"idle", ""})
}
