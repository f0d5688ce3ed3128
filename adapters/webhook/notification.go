package webhook

import (
	"net/url"
	"slices"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// The types of a [Notification].
const (
	RequestWaiting = "request.waiting"
	RequestSettled = "request.settled"
)

// Erased is the outcome of a request whose session was erased before the receiver was
// told of its end. That notification holds nothing of the session but its id.
const Erased fsm.Outcome = "erased"

// Notification is the body of a post in the format [JSON].
type Notification struct {
	Type string `json:"type"`
	// Timestamp is when the request was raised, or settled.
	Timestamp  time.Time         `json:"timestamp"`
	Session    string            `json:"session"`
	Permission string            `json:"permission"`
	Labels     map[string]string `json:"labels"`
	Title      string            `json:"title,omitempty"`
	Kind       fsm.ToolKind      `json:"kind,omitempty"`
	Command    string            `json:"command,omitempty"`
	// URL opens the console on the request.
	URL string `json:"url,omitempty"`

	// The fields below are those of [RequestWaiting].

	// Dir is where the call runs, if not in the session's directory.
	Dir      string    `json:"dir,omitempty"`
	Paths    []string  `json:"paths,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Approvers holds the patterns of all Demands, and is empty if anybody may answer.
	Approvers []string     `json:"approvers,omitzero"`
	Demands   []fsm.Demand `json:"demands,omitempty"`
	// Needs and WaitsFor are those of the [fsm.Request].
	Needs    int    `json:"needs,omitempty"`
	WaitsFor string `json:"waitsFor,omitempty"`
	// Owners are whom the agent works for, as "kind:id".
	Owners []string `json:"owners,omitempty"`

	// The fields below are those of [RequestSettled].

	Outcome fsm.Outcome `json:"outcome,omitempty"`
	Via     fsm.Via     `json:"via,omitempty"`
	// Actor is who settled the request, as "kind:id".
	Actor  string `json:"actor,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func waiting(state fsm.State, request fsm.Request) Notification {
	n := Notification{
		Type: RequestWaiting, Timestamp: request.Time, Session: state.ID, Permission: request.ID, Labels: orEmpty(state.Labels),
		Title: request.Title, Kind: request.Kind, Command: request.CommandLine(), Dir: request.Dir, Paths: request.Paths,
		Deadline: request.Deadline, Approvers: []string{}, Demands: request.Demands, Needs: request.Needs(), WaitsFor: request.WaitsFor(),
	}
	for _, demand := range request.Demands {
		n.Approvers = append(n.Approvers, demand.Approvers...)
	}
	slices.Sort(n.Approvers)
	n.Approvers = slices.Compact(n.Approvers)
	for _, owner := range state.Owners {
		n.Owners = append(n.Owners, owner.String())
	}
	return n
}

func settled(state fsm.State, entry projections.AuditEntry) Notification {
	return Notification{
		Type: RequestSettled, Timestamp: entry.Resolved, Session: state.ID, Permission: entry.ID, Labels: orEmpty(state.Labels),
		Title: entry.Title, Kind: entry.Kind, Command: entry.Command,
		Outcome: entry.Outcome, Via: entry.Via, Actor: entry.Actor, Reason: entry.Reason,
	}
}

func erased(request ref, when time.Time) Notification {
	return Notification{
		Type: RequestSettled, Timestamp: when, Session: request.Session, Permission: request.Permission, Labels: orEmpty(nil), Outcome: Erased,
	}
}

func orEmpty(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return labels
}

// link returns the console's address of a request.
func link(console string, request ref) string {
	if console == "" {
		return ""
	}
	return console + "#session=" + url.QueryEscape(request.Session) + "&request=" + url.QueryEscape(request.Permission)
}
