package fsm

import (
	"cmp"
	"time"
)

// Summary is the part of a [State] that lists show. It folds by itself, so a
// read model can keep one for every session.
type Summary struct {
	ID string `json:"id"`
	// Version is that of the newest event, and 0 if the session does not exist.
	Version uint64    `json:"version"`
	Updated time.Time `json:"updated,omitzero"`
	Phase   Phase     `json:"phase"`
	Erased  bool      `json:"erased,omitempty"`
	// InTurn reports whether a turn is under way, and OpenRequests how many
	// requests are pending.
	InTurn       bool `json:"inTurn,omitempty"`
	OpenRequests int  `json:"openRequests,omitempty"`

	Agent string `json:"agent,omitempty"`
	// Cwd is the session's working directory.
	Cwd    string            `json:"cwd,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`

	Mode  string `json:"mode,omitempty"`
	Level Level  `json:"level,omitempty"`
	// Inferred reports that Mode comes from chat text. It widens nothing.
	Inferred bool `json:"inferred,omitempty"`

	Model         string  `json:"model,omitempty"`
	Thought       Thought `json:"thought,omitzero"`
	ContextTokens int     `json:"contextTokens,omitempty"`
}

// Evolve returns the summary after an event.
func (s Summary) Evolve(e Event) Summary {
	s.apply(e)
	return s
}

func (s *Summary) apply(e Event) {
	s.ID, s.Version, s.Updated = e.Session, e.Version, e.Time
	switch p := e.Data.(type) {
	case SessionInitialized:
		s.Phase, s.Agent, s.Cwd, s.Labels = sessionMachine.initial, p.Agent, p.Cwd, p.Labels
	case SessionReopened:
		s.Cwd = cmp.Or(p.Cwd, s.Cwd)
		s.reopen(p.Agent)
	case AgentAttached:
		s.Cwd = cmp.Or(p.Cwd, s.Cwd)
		if !p.Continued {
			s.reopen(p.Agent)
		}
	case SessionReset:
		s.Mode, s.Level, s.Inferred, s.Model, s.Thought, s.ContextTokens = "", LevelUnknown, false, "", Thought{}, 0
	case AgentDetached:
		s.stop(onDetach)
	case SessionClosed:
		s.stop(onClose)
	case SessionErased:
		*s = Summary{ID: s.ID, Version: s.Version, Updated: s.Updated, Phase: Closed, Erased: true}
	case LabelsChanged:
		s.Labels = p.Labels
	case TurnStarted:
		s.InTurn = true
		s.move(onStartTurn)
	case TurnEnded:
		s.stop(onEndTurn)
	case PermissionRequested:
		s.OpenRequests++
		s.move(onRequest)
	case PermissionResolved:
		s.settle()
	case ModeChanged:
		s.Mode, s.Level, s.Inferred = p.Mode, p.Level, p.Inferred
	case ChangeConfirmed:
		s.Inferred = s.Inferred && p.Setting != SettingMode
	case ModelChanged:
		s.Model = p.Model
	case ContextWindowChanged:
		s.ContextTokens = p.Tokens
	case ThoughtLevelChanged:
		s.Thought = p.Thought
	}
}

func (s *Summary) move(on trigger) { s.Phase = sessionMachine.next(s.Phase, on) }

func (s *Summary) stop(on trigger) {
	s.InTurn = false
	s.move(on)
}

func (s *Summary) reopen(agent string) {
	if agent != "" {
		s.Agent = agent
	}
	s.stop(onReopen)
}

func (s *Summary) settle() {
	s.OpenRequests--
	switch {
	case s.OpenRequests > 0:
	case s.InTurn:
		s.move(onSettleInTurn)
	default:
		s.move(onSettle)
	}
}
