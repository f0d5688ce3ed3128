// Package profile holds what Turnstile knows of each agent, as data that users can add to.
package profile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/turnstile/turnstile/fsm"
)

// MaxBytes limits a file of profiles.
const MaxBytes = 1 << 20

// ErrInvalid means that a file of profiles is malformed.
var ErrInvalid = errors.New("invalid profile")

// Profile is what Turnstile knows of one agent. A user's profile replaces a
// built-in one for the same name.
type Profile struct {
	// Names are the values of agentInfo.name that the profile is for.
	Names []string `json:"names"`
	// Extends adds its levels to the built-in profile of the same name, instead of
	// replacing it. Only Modes, Options, PlanExits and Permissions then count.
	Extends bool `json:"extends,omitempty"`
	// Modes gives the level of each mode id. Others go to [fsm.LevelOf], except
	// for "build", which is unknown.
	Modes map[string]fsm.Level `json:"modes,omitempty"`
	// Options gives the level that allowing with an option id leads to.
	Options map[string]fsm.Level `json:"options,omitempty"`
	// PlanExits does the same for the options of a request to switch mode. An allow
	// of one that is in none of these three counts as above any ceiling.
	PlanExits map[string]fsm.Level `json:"planExits,omitempty"`
	// Permissions names the config options that hold permissions, besides those of
	// the category "permissions", and gives the level of each of their values.
	Permissions map[string]map[string]fsm.Level `json:"permissions,omitempty"`
	// SavedOptions lists the ids of the allow_always options that the agent saves in
	// its own files. If it is nil, those are all but the ones that lead to a level.
	SavedOptions []string `json:"savedOptions,omitzero"`
	// DoesRoutineWork says that the agent does what its mode permits without asking,
	// so that no level allows what it does ask about.
	DoesRoutineWork bool `json:"doesRoutineWork,omitempty"`
	// AlwaysEdit is the level that an allow_always on an edit leads to.
	AlwaysEdit fsm.Level `json:"alwaysEdit,omitempty"`
	// SwitchModeCalls are prefixes of the ids of tool calls that switch mode,
	// whatever kind they claim to be.
	SwitchModeCalls []string `json:"switchModeCalls,omitempty"`
	// TitleIsCommand says that the title of a call of the kind execute is its command,
	// if its input has none.
	TitleIsCommand bool `json:"titleIsCommand,omitempty"`
	// DirectoryNote precedes a command's directory at the start of its content. A "]" ends it.
	DirectoryNote string `json:"directoryNote,omitempty"`
	// RejectFirstIsForPerson says that the agent puts a reject first among a request's
	// options when it wants a person to answer.
	RejectFirstIsForPerson bool `json:"rejectFirstIsForPerson,omitempty"`
	// VolatileKeys are keys of a tool's input that grants pass over.
	VolatileKeys []string `json:"volatileKeys,omitempty"`
	// ModeAnnouncement precedes a mode id in a chunk of chat text that is the
	// agent's only signal of its own changes. Such a mode is merely inferred.
	ModeAnnouncement string `json:"modeAnnouncement,omitempty"`
	// ModeFromNextTurn says that a confirmed mode applies only to later turns.
	ModeFromNextTurn bool `json:"modeFromNextTurn,omitempty"`
	// ModelWithEffort says that session/set_model takes "model[effort]".
	ModelWithEffort bool `json:"modelWithEffort,omitempty"`
}

// For returns the profile of an agent, trying the user's own before the built-in ones.
func For(agent string, own []Profile) Profile {
	names := func(p Profile) bool { return slices.Contains(p.Names, agent) }
	base := Profile{Modes: levels{"ask": fsm.LevelAsk, "architect": fsm.LevelPlan, "code": fsm.LevelBypass}}
	known := builtIn()
	if i := slices.IndexFunc(known, names); i >= 0 {
		base = known[i]
	}
	i := slices.IndexFunc(own, names)
	switch {
	case i < 0:
		return base
	case !own[i].Extends:
		return own[i]
	}
	base.Modes, base.Options = joined(base.Modes, own[i].Modes), joined(base.Options, own[i].Options)
	base.PlanExits, base.Permissions = joined(base.PlanExits, own[i].PlanExits), joined(base.Permissions, own[i].Permissions)
	return base
}

func joined[V any](base, more map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, base)
	maps.Copy(all, more)
	return all
}

// Level returns the level of a mode.
func (p Profile) Level(mode string) fsm.Level {
	if level, ok := p.Modes[mode]; ok {
		return level
	}
	if mode == "build" {
		return fsm.LevelUnrated // Some hosts only read in it, and some agents do anything.
	}
	return fsm.LevelOf(mode, "")
}

// Rate says where an option of a request leads, and whether the agent would save it.
func (p Profile) Rate(option fsm.Option, tool fsm.ToolKind) fsm.Option {
	option.LeadsTo = p.Options[option.ID]
	switch {
	case tool == fsm.KindSwitchMode && option.Kind.Effect() == fsm.Allow && len(p.Names) > 0:
		option.LeadsTo = cmp.Or(option.LeadsTo, p.PlanExits[option.ID], p.Modes[option.ID], fsm.LevelUnrated)
	case tool == fsm.KindEdit && option.Kind == fsm.AllowAlways:
		option.LeadsTo = cmp.Or(option.LeadsTo, p.AlwaysEdit)
	}
	if option.Kind == fsm.AllowAlways && tool != fsm.KindSwitchMode {
		option.Saved = slices.Contains(p.SavedOptions, option.ID) || p.SavedOptions == nil && option.LeadsTo == fsm.LevelUnknown
	}
	return option
}

// Read reads JSON: a profile, an array of profiles, or several of either.
// Levels may go by their other names. A field that it does not know is an error,
// since a misspelt one would quietly leave an agent unguarded.
func Read(r io.Reader) ([]Profile, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	data, err := io.ReadAll(io.LimitReader(decoded, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%w: the file is over the limit of %d bytes", ErrInvalid, MaxBytes)
	}
	var profiles []Profile
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	for {
		start := len(data) - len(bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n"))
		if start == len(data) {
			break
		}
		more := make([]Profile, 1)
		if data[start] == '[' {
			err = decoder.Decode(&more)
		} else {
			err = decoder.Decode(&more[0])
		}
		if err != nil {
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				start = min(int(syntax.Offset), len(data))
			}
			return nil, fmt.Errorf("%w: line %d: %w", ErrInvalid, 1+bytes.Count(data[:start], []byte("\n")), err)
		}
		profiles = append(profiles, more...)
	}
	for i := range profiles {
		if err := profiles[i].normalize(); err != nil {
			return nil, fmt.Errorf("%w: number %d: %w", ErrInvalid, i+1, err)
		}
	}
	if len(profiles) == 0 {
		return nil, fmt.Errorf("%w: the file holds none", ErrInvalid)
	}
	return profiles, nil
}

func (p *Profile) normalize() (err error) {
	if len(p.Names) == 0 {
		return errors.New(`"names" must list the agentInfo.name of at least one agent`)
	}
	for _, table := range slices.AppendSeq([]levels{p.Modes, p.Options, p.PlanExits}, maps.Values(p.Permissions)) {
		for id, name := range table {
			if table[id], err = fsm.ParseLevel(string(name)); err != nil {
				return fmt.Errorf("%q: %w", id, err)
			}
		}
	}
	if p.AlwaysEdit != fsm.LevelUnknown {
		p.AlwaysEdit, err = fsm.ParseLevel(string(p.AlwaysEdit))
	}
	return err
}
