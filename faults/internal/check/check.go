// Package check judges a trial by what its hosts reported and what its log holds.
// It has its own model of a session, and never calls the rules that it checks.
package check

import (
	"fmt"

	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

// Evidence is all that is known of a trial.
type Evidence struct {
	History []history.Line
	// Log is every event, read after all faults were healed and the hosts had stopped.
	Log []fsm.Event
	// Elections are the times in which a deposed leader may have answered reads.
	Elections []Span
	Erasures  Erasures
}

// Span is a time on the clock of [history.Now].
type Span struct{ From, To int64 }

// Rule is something that must hold.
type Rule string

// The rules.
const (
	NothingLost       Rule = "no acknowledged command is lost"
	NothingDoubled    Rule = "no command is recorded twice"
	NothingInvented   Rule = "no refused or unsent command is recorded"
	WellFormed        Rule = "versions have no gaps, times never decrease, events have authors"
	OneWinner         Rule = "a request has one winner"
	WinnerTold        Rule = "losers and askers are told the winner"
	NoLateAnswer      Rule = "no answer wins after the deadline"
	NoOrphan          Rule = "no request or link is left open"
	OwnerOnly         Rule = "only the owner releases an allow, and records it first"
	NoWidening        Rule = "no prompt is taken before the mode is restored"
	FreezesHold       Rule = "no allow wins or is released once a freeze has returned"
	PoliciesHold      Rule = "no rule decides once a later policy has returned"
	ApprovalsHold     Rule = "no allow is short of its approvals"
	ObserversAgree    Rule = "watchers and projections are complete and in order"
	FreshReads        Rule = "reads are fresh outside elections"
	Linearizable      Rule = "writes are linearizable"
	ErasuresFinish    Rule = "a later prune finishes every erasure"
	ErasedStaysErased Rule = "no erased text comes back"
	OnlyOutageErrors  Rule = "nothing fails but for an outage"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s", v.Rule, v.Detail) }

// Report is the verdict on a trial.
type Report struct {
	Violations []Violation
	// Counts shows how much there was to check, by the names below.
	Counts map[string]int
}

// What a [Report] counts, besides the commands of each [history.Outcome].
const (
	UnknownRecorded = "unknown outcomes that were recorded"
	Events          = "events"
	Requests        = "requests"
	Expired         = "requests expired"
	Abandoned       = "requests abandoned"
	AllowsDelivered = "allows delivered to agents"
	ReleasesFenced  = "releases refused to replaced owners"
	Takeovers       = "links taken over"
	Lapses          = "links detached by a lapsed lease"
	Reads           = "reads"
	StaleReads      = "stale reads in elections"
	Policies        = "policies applied"
	Freezes         = "freezes"
	FrozenEvents    = "events in sessions that were frozen"
	Ruled           = "requests settled by a rule"
	Approved        = "requests allowed by two approvers"
	StaleMandates   = "decisions by a stale policy or freeze in elections"
	Erased          = "sessions erased"
	Observers       = "observers checked to the end"
)

// Commands returns the name under which commands with an outcome are counted.
func Commands(outcome history.Outcome) string { return "commands " + string(outcome) }

// checker holds the evidence, indexed.
type checker struct {
	Evidence
	Report
	commands []*command
	byID     map[string]*command
	sessions map[string]*session
}

// Check applies every rule.
func Check(evidence Evidence) Report {
	c := &checker{
		Evidence: evidence, Report: Report{Counts: map[string]int{}},
		byID: map[string]*command{}, sessions: map[string]*session{},
	}
	c.indexCommands()
	c.replayLog()
	c.checkCommands()
	c.checkTold()
	c.checkReads()
	c.checkNamespace()
	c.checkObservers()
	c.checkLinearizable()
	c.checkErasures()
	return c.Report
}

func (c *checker) violate(rule Rule, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{rule, fmt.Sprintf(format, args...)})
}
