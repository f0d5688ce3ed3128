// Package fsmtest draws random commands for property tests.
//
// The commands come from small sets of names, and lean on the state, so that
// most of them are accepted and rare states are reached within a few dozen steps.
package fsmtest

import (
	"encoding/json"
	"flag"
	"fmt"
	"time"

	"pgregory.net/rapid"

	"github.com/turnstile/turnstile/fsm"
)

// Seed fixes the seed of all properties, unless -rapid.seed names another. Call
// it from TestMain, before the flags are parsed.
func Seed() {
	// Package rapid defines these flags, so no call can fail.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.shrinktime", "5s")
	_ = flag.Set("rapid.nofailfile", "true")
}

// Cwd is the working directory of every drawn session.
const Cwd = "/repo"

// ApproveAll names an option that holds permissions, which is "on" or "off".
const ApproveAll = "all"

// Modes returns a mode of each level, named for it, and one of unknown level.
func Modes() []fsm.Choice {
	modes := []fsm.Choice{{ID: "odd"}}
	for _, level := range []fsm.Level{fsm.LevelPlan, fsm.LevelAsk, fsm.LevelAutoEdit, fsm.LevelDefault, fsm.LevelBypass, fsm.LevelYolo} {
		modes = append(modes, fsm.Choice{ID: string(level) + "-mode", Level: level})
	}
	return modes
}

// Step is a command and the epoch that it is sent in.
type Step struct {
	Command fsm.Command
	Epoch   uint64
	Key     string
}

type drawer struct {
	t *rapid.T
	fsm.State
}

// Next draws a step for a session. Unless linked, no agent ever attaches.
func Next(t *rapid.T, s fsm.State, linked bool) Step {
	d := drawer{t, s}
	step := Step{Command: d.command(linked), Key: pick(t, "key", "", "", "", "", "", fmt.Sprint("k", s.Version%4))}
	if _, attaching := step.Command.(fsm.Attach); s.Link.Live && !attaching {
		epoch := s.Link.Epoch
		step.Epoch = pick(t, "epoch", epoch, epoch, epoch, epoch, epoch, epoch, epoch, 0, epoch-1)
	}
	return step
}

// pick is uniform, whereas rapid's own choice favours the first few values.
func pick[T any](t *rapid.T, label string, values ...T) T {
	n := 0
	for _, bit := range rapid.SliceOfN(rapid.Bool(), 8, 8).Draw(t, label) {
		n *= 2
		if bit {
			n++
		}
	}
	return values[n%len(values)]
}

func (d drawer) flip(label string) bool { return rapid.Bool().Draw(d.t, label) }

func (d drawer) command(linked bool) fsm.Command {
	switch {
	case linked && !d.Link.Live && d.flip("come back"):
		return d.attach()
	case !linked && d.Version == 0:
		return fsm.Init{Cwd: Cwd, Modes: Modes(), Mode: d.mode(), Model: "small", Policy: fsm.Policy{Auto: d.flip("auto")}}
	case len(d.Due()) > 0 && d.flip("agent answers"):
		return d.result(d.Due()[0])
	case len(d.Pending) > 0 && d.flip("somebody answers"):
		return d.answer()
	}
	switch pick(d.t, "kind", "ask", "ask", "ask", "answer", "set", "set", "report", "infer", "turn", "policy", "open", "other") {
	case "ask":
		return Ask(d.t)
	case "answer":
		return d.answer()
	case "set":
		name := d.setting()
		if linked && d.flip("relayed") {
			return fsm.RelaySet{Setting: name, Value: d.value(name), Wish: fmt.Sprint("r", d.Version), Saved: d.flip("saved")}
		}
		return fsm.Set{Setting: name, Value: d.value(name)}
	case "report":
		return d.report()
	case "infer":
		return fsm.Report{Mode: d.mode(), Inferred: true}
	case "turn":
		return pick[fsm.Command](d.t, "turn", fsm.StartTurn{}, fsm.StartTurn{}, fsm.StartTurn{Observed: true}, fsm.CancelTurn{},
			fsm.EndTurn{}, fsm.EndTurn{Refused: true})
	case "policy":
		return d.policy()
	case "open":
		if linked {
			return d.attach()
		}
		return fsm.Open{How: d.opening(), Report: d.report()}
	}
	return d.other()
}

func (d drawer) other() fsm.Command {
	release := fsm.Release{Permission: d.permission()}
	if len(d.Undelivered) > 0 {
		release = fsm.Release{Permission: d.Undelivered[0].Permission, Option: d.Undelivered[0].Option}
	}
	return pick[fsm.Command](d.t, "other",
		release, release, fsm.Detach{Epoch: d.Link.Epoch, Unrecorded: d.flip("unrecorded")}, fsm.Close{}, fsm.Expire{}, fsm.CheckPrompt{},
		fsm.Cancel{Permission: d.permission()}, fsm.Revoke{Grant: pick(d.t, "grant", "g1", "g2")},
		fsm.Label{Labels: map[string]string{"team": pick(d.t, "team", "", "red", "blue")}},
		fsm.ReportActivity{Content: "searched <the> files"}, d.result(d.Setting(d.setting())),
		fsm.Import{
			Mark: fsm.Mark{Source: "file", Count: int(d.Version), Hash: "h"}, Always: true,
			Commands: []fsm.Command{pick[fsm.Command](d.t, "imported", Ask(d.t), fsm.StartTurn{}, fsm.EndTurn{}, d.report())},
		},
	)
}

func (d drawer) mode() string { return pick(d.t, "mode", Modes()...).ID }

func (d drawer) setting() string {
	return pick(d.t, "setting", fsm.SettingMode, fsm.SettingMode, fsm.SettingMode, fsm.SettingModel, fsm.SettingThought, "tone", ApproveAll)
}

func (d drawer) value(setting string) string {
	switch setting {
	case fsm.SettingMode:
		return d.mode()
	case ApproveAll:
		return pick(d.t, "approve all", "off", "off", "on")
	}
	return pick(d.t, "value", "small", "large", "off", "2048")
}

func (d drawer) opening() fsm.Opening {
	return pick(d.t, "how", fsm.OpenedAgain, fsm.OpenedAgain, fsm.OpenedAgain, fsm.OpenedAgain, fsm.OpenedUnseen, fsm.OpenedNew)
}

func (d drawer) attach() fsm.Attach {
	attach := fsm.Attach{
		ID: fmt.Sprint("a", d.Version), Owner: "host", Lease: time.Minute, Cwd: Cwd,
		How: d.opening(), Report: d.report(), ModeFromNextTurn: d.flip("mode from next turn"),
	}
	if d.flip("follows") {
		attach.Follows = d.Link.Epoch
	}
	if d.Version == 0 {
		attach.Report.Catalogs, attach.Policy = []fsm.Catalog{{Setting: fsm.SettingMode, Choices: Modes()}}, d.policy()
	}
	return attach
}

func (d drawer) report() fsm.Report {
	report := fsm.Report{Mode: pick(d.t, "says mode", d.mode(), d.mode(), ""), Model: pick(d.t, "model", "", "small", "large")}
	if d.flip("options") {
		report.Thought, report.Options = new(fsm.NamedThought(d.value(""))), []fsm.OptionValue{{Setting: "tone", Value: d.value("")}}
		report.Catalogs = []fsm.Catalog{{Setting: fsm.SettingThought, OptionID: "effort"}, {Setting: "tone", OptionID: "tone"}}
		if d.Link.Epoch > 0 && d.flip("permissions") {
			report.Options = append(report.Options, fsm.OptionValue{Setting: ApproveAll, Value: d.value(ApproveAll)})
			report.Catalogs = append(report.Catalogs,
				fsm.Catalog{Setting: ApproveAll, OptionID: ApproveAll, Permissions: true, Choices: []fsm.Choice{{ID: "off"}, {ID: "on"}}})
		}
	}
	report.Complete = d.flip("complete")
	if report.Complete {
		gone := d.mode()
		modes := fsm.Catalog{Setting: fsm.SettingMode, Choices: []fsm.Choice{{}, {ID: "plan"}}} // The rules drop one, and level the other.
		for _, mode := range Modes() {
			if mode.ID != gone {
				modes.Choices = append(modes.Choices, mode)
			}
		}
		report.Catalogs = append(report.Catalogs, modes)
	}
	return report
}

// result is an agent that confirms a wish, refuses it, or does something else.
func (d drawer) result(setting fsm.Setting) fsm.SetResult {
	result := fsm.SetResult{Setting: setting.Name, Wish: setting.Wish.ID}
	switch pick(d.t, "agent", "confirms", "confirms", "refuses", "strays") {
	case "refuses":
		result.Refusal = "no"
	case "strays":
		result.Report = d.report()
	default:
		switch value := setting.Wish.Value; setting.Name {
		case fsm.SettingMode:
			result.Report.Mode = value
		case fsm.SettingModel:
			result.Report.Model = value
		case fsm.SettingThought:
			result.Report.Thought = new(fsm.NamedThought(value))
		default:
			result.Report.Options = []fsm.OptionValue{{Setting: setting.Name, Value: value}}
		}
	}
	return result
}

func (d drawer) policy() fsm.SetPolicy {
	return fsm.SetPolicy{
		Ceiling: new(pick(d.t, "ceiling", Modes()...).Level), Auto: new(d.flip("auto")),
		Expire: new(pick(d.t, "expire", 0, 0, time.Minute)),
	}
}

func (d drawer) permission() string {
	ids := []string{pick(d.t, "any request", "p1", "p2", "p999")}
	for _, request := range d.Pending {
		ids = append(ids, request.ID, request.ID)
	}
	return pick(d.t, "request", ids...)
}

func (d drawer) answer() fsm.Answer {
	answer := pick(d.t, "answer",
		fsm.Answer{Effect: fsm.Allow}, fsm.Answer{Effect: fsm.Deny}, fsm.Answer{Option: "always"}, fsm.Answer{Option: "yolo-mode"},
		fsm.Answer{Effect: fsm.Allow, Remember: true}, fsm.Answer{Effect: fsm.Deny, Remember: true, RememberFor: time.Minute})
	answer.Permission, answer.Relayed = d.permission(), d.flip("relayed")
	return answer
}

// Ask draws a permission request.
func Ask(t *rapid.T) fsm.Ask {
	ask := fsm.Ask{
		Key: pick(t, "request key", "", "", "", "x"), Title: "tool", ToolCall: "call", Existing: true,
		Kind:    pick(t, "tool", fsm.KindRead, fsm.KindEdit, fsm.KindExecute, fsm.KindSwitchMode),
		Input:   json.RawMessage(pick(t, "input", `{"a":"<1>"}`, `{"a":"<1>"}`, `{"a":2}`)),
		Paths:   []string{pick(t, "path", Cwd+"/a", Cwd+"/a", "/etc/a")},
		Timeout: pick(t, "timeout", 0, time.Minute),
		Options: []fsm.Option{
			{ID: "once", Kind: fsm.AllowOnce}, {ID: "always", Kind: fsm.AllowAlways, LeadsTo: fsm.LevelAutoEdit}, {ID: "no", Kind: fsm.RejectOnce},
		},
	}
	if ask.Kind == fsm.KindSwitchMode {
		ask.Options = []fsm.Option{{ID: "ask-mode", Kind: fsm.AllowOnce}, {ID: "yolo-mode", Kind: fsm.AllowAlways}}
	}
	return ask
}
