package projections

import (
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// Unasked is the outcome of an [AuditRow] for a call that an agent made without asking.
const Unasked fsm.Outcome = "unasked"

// AuditQuery selects from the audit of all sessions. The zero value selects everything.
type AuditQuery struct {
	// Since is the earliest time of a row, and Until the first that is too late.
	Since, Until time.Time
	// Labels are those that the session must have had at the time.
	Labels  map[string]string
	Outcome fsm.Outcome
	// Search is up to 16 words. Each must be part of a row's session, title, command or
	// actor, or of one of its approvers, in any case.
	Search string
	// Scope selects sessions by the labels that they have now, and damaged ones by their last.
	Scope fsm.Scope
}

// AuditRow is a request of any session, or a recorded call, which has no ID.
type AuditRow struct {
	Session string `json:"session"`
	// Time is that of the request, or when the call was recorded.
	Time time.Time `json:"time"`
	AuditEntry
}

// Replay is what a policy's rules would have made of the stored requests.
type Replay struct {
	Requests int `json:"requests"`
	Allow    int `json:"allow"`
	Ask      int `json:"ask"`
	Deny     int `json:"deny"`
	None     int `json:"none"`
	// OverruledCount is how many requests a person denied and the rules would allow, or
	// the reverse. Overruled lists the first of them: up to 1,000, or about 1 MiB.
	OverruledCount int         `json:"overruledCount"`
	Overruled      []Overruled `json:"overruled"`
	// Damaged names the sessions that are left out.
	Damaged []Damage `json:"damaged,omitempty"`
}

// Overruled is a request that a person answered, and the rule that says the opposite.
type Overruled struct {
	AuditRow
	Verdict fsm.Verdict `json:"verdict"`
	Rule    string      `json:"rule"`
}
