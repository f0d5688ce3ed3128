// Package view holds the JSON forms that the command line and the HTTP API share.
// Fields may be added to them, and never removed or changed.
package view

import (
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// Session is a session in full.
type Session struct {
	fsm.Summary
	// Wanted holds the value of each wish, by setting.
	Wanted   map[string]string `json:"wanted"`
	Pending  []Request         `json:"pending"`
	Settings []fsm.Setting     `json:"settings"`
	Grants   []fsm.Grant       `json:"grants"`
	Policy   fsm.Policy        `json:"policy"`
	Link     fsm.Link          `json:"link,omitzero"`
	Hooks    fsm.Hooks         `json:"hooks,omitzero"`
	// Blocked says why the session refuses prompts, if it does.
	Blocked      string `json:"blocked,omitempty"`
	AboveCeiling bool   `json:"aboveCeiling,omitempty"`
	// Ceiling is the narrower of the session's own and the namespace's.
	Ceiling fsm.Level `json:"ceiling,omitempty"`
	// BeyondCeiling is what the agent offers and the ceiling forbids.
	BeyondCeiling []Value `json:"beyondCeiling,omitempty"`
	// Frozen says why the session is frozen, if it is.
	Frozen string      `json:"frozen,omitempty"`
	Owners []fsm.Actor `json:"owners,omitempty"`
}

// Value is one value of a setting.
type Value struct {
	Setting string `json:"setting"`
	Value   string `json:"value"`
}

// Of returns the form of a state, with the grants that are active at a time.
func Of(state fsm.State, now time.Time) Session {
	session := Session{
		Summary: state.Summary, Wanted: map[string]string{},
		Pending: RequestsOf(state.Pending), Settings: append([]fsm.Setting{}, state.Settings...),
		Grants: []fsm.Grant{}, Policy: state.Policy, Link: state.Link, Hooks: state.Hooks,
		Blocked: state.Blocked, AboveCeiling: state.AboveCeiling(),
		Ceiling: state.Ceiling(), Frozen: state.Imposed.Frozen, Owners: state.Owners,
	}
	for _, setting := range state.Settings {
		if setting.Wish.ID != "" {
			session.Wanted[setting.Name] = setting.Wish.Value
		}
		for _, value := range state.BeyondCeiling(setting.Name) {
			session.BeyondCeiling = append(session.BeyondCeiling, Value{setting.Name, value})
		}
	}
	for _, grant := range state.Grants {
		if grant.Active(now) {
			session.Grants = append(session.Grants, grant)
		}
	}
	return session
}
