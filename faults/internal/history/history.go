// Package history is what the hosts of a trial report: each command as it begins
// and as it ends, and what their watchers saw. A host writes a line before it
// acts, so killing it loses at most the ends of the commands in flight.
package history

import (
	"fmt"
	"hash/fnv"

	"github.com/turnstile/turnstile/fsm"
)

// Line is one report. Exactly one field is set.
type Line struct {
	Begin    *Begin    `json:"begin,omitempty"`
	End      *End      `json:"end,omitempty"`
	Read     *Read     `json:"read,omitempty"`
	Told     *Told     `json:"told,omitempty"`
	Progress *Progress `json:"progress,omitempty"`
	Views    *Views    `json:"views,omitempty"`
	// Problem is an error that no fault excuses.
	Problem string `json:"problem,omitempty"`
}

// Begin is a command on its way. Its ID is stored as the trace of its events.
type Begin struct {
	ID      string `json:"id"`
	Time    int64  `json:"time"`
	Session string `json:"session"`
	Command string `json:"command"`
	Terms
	// Permission is the request that an answer or a release names.
	Permission string `json:"permission,omitempty"`
}

// Terms are the conditions that a command was sent under.
type Terms struct {
	Key       string `json:"key,omitempty"`
	Epoch     uint64 `json:"epoch,omitempty"`
	IfVersion uint64 `json:"ifVersion,omitempty"`
}

// Outcome is what a caller learnt of its command.
type Outcome string

// The outcomes of a command. Only the first and the last may leave a commit.
const (
	Acknowledged Outcome = "acknowledged"
	Repeated     Outcome = "repeated"  // its key was on record
	Unchanged    Outcome = "unchanged" // there was nothing to do
	Lost         Outcome = "lost"      // another answer won
	Fenced       Outcome = "fenced"
	Refused      Outcome = "refused" // by any other rule
	Failed       Outcome = "failed"  // the log was out of reach
	Unknown      Outcome = "unknown"
)

// End is the return of a command.
type End struct {
	ID      string  `json:"id"`
	Time    int64   `json:"time"`
	Outcome Outcome `json:"outcome"`
	// Facts are the events that were acknowledged.
	Facts []Fact `json:"facts,omitempty"`
	// Version is that of the state in which there was nothing to do.
	Version uint64 `json:"version,omitempty"`
	// Winner is the [Verdict] that a loser was told.
	Winner string `json:"winner,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Read is the version that a read of a session found.
type Read struct {
	Time    int64  `json:"time"` // of its start
	Session string `json:"session"`
	Version uint64 `json:"version"`
}

// Told is a resolution that reached whoever asked.
type Told struct {
	Session    string `json:"session"`
	Permission string `json:"permission"`
	Verdict    string `json:"verdict"`
	// AllowedIn is the epoch of the owner that let its agent run the tool.
	AllowedIn uint64 `json:"allowedIn,omitempty"`
}

// Progress is what a watcher or a projection has seen so far.
type Progress struct {
	Observer string `json:"observer"`
	// Session is empty for one that follows the whole log.
	Session string `json:"session,omitempty"`
	Chain
	// Final says that it should have seen everything.
	Final bool `json:"final,omitempty"`
}

// Views is a host's own read models once the log is at rest.
type Views struct {
	Host     string        `json:"host"`
	Sessions []fsm.Summary `json:"sessions"`
	Pending  int           `json:"pending"`
}

// Chain identifies a sequence of events: a gap, a repeat or a swap changes it.
type Chain struct {
	Events int    `json:"events"`
	Hash   uint64 `json:"hash"`
}

// Add returns the chain with one more event.
func (c Chain) Add(e fsm.Event) Chain {
	hash := fnv.New64a()
	fmt.Fprint(hash, c.Hash, e.Session, e.Version, e.Type(), e.Trace, e.Time.UnixNano())
	return Chain{Events: c.Events + 1, Hash: hash.Sum64()}
}

// Kind is the part of a session that a [Fact] changes.
type Kind string

// The kinds of [Fact] that are modelled. Any other has its event's type.
const (
	Requested Kind = "requested"
	Resolved  Kind = "resolved"
	Released  Kind = "released"
	Model     Kind = "model"
	Attached  Kind = "attached"
	Detached  Kind = "detached"
)

// Fact is an event, cut down to what the checks need.
type Fact struct {
	Version    uint64 `json:"version"`
	Kind       Kind   `json:"kind"`
	Permission string `json:"permission,omitempty"`
	Value      string `json:"value,omitempty"`
	Previous   string `json:"previous,omitempty"`
	Epoch      uint64 `json:"epoch,omitempty"`
}

// FactOf returns the fact of an event.
func FactOf(e fsm.Event) Fact {
	f := Fact{Version: e.Version, Kind: Kind(e.Type())}
	switch data := e.Data.(type) {
	case fsm.PermissionRequested:
		f.Kind, f.Permission, f.Epoch = Requested, data.ID, data.Epoch
	case fsm.PermissionResolved:
		f.Kind, f.Permission, f.Value = Resolved, data.Permission, Verdict(data.Resolution)
	case fsm.PermissionReleased:
		f.Kind, f.Permission, f.Value, f.Epoch = Released, data.Permission, data.Option, data.Epoch
	case fsm.ModelChanged:
		f.Kind, f.Value, f.Previous = Model, data.Model, data.Previous
	case fsm.AgentAttached:
		f.Kind, f.Epoch = Attached, data.Epoch
	case fsm.AgentDetached:
		f.Kind, f.Epoch = Detached, data.Epoch
	case fsm.ModeChanged:
		f.Value, f.Previous = data.Mode, data.Previous
	}
	return f
}

// Verdict tells one resolution of a request from any other.
func Verdict(r fsm.Resolution) string {
	return fmt.Sprintf("%s by %s at %d", r.Outcome, r.Actor, r.Time.UnixNano())
}

// WideMode is the mode that every agent starts in, and that nobody ever asks for.
const WideMode = "yolo"

// What the workload's policies and freezes are for.
const (
	// GuardedTool needs Approvals under every policy, the first of which precedes all requests.
	GuardedTool = "deploy"
	Approvals   = 2
	// Ward is the label of the sessions that are frozen now and then.
	Ward = "ward"
)
