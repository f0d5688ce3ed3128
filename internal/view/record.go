package view

import (
	"context"
	"errors"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/internal/history"
)

// Record is the whole story of one request.
type Record struct {
	Request Detail `json:"request"`
	// Version is that of the event that raised it.
	Version    uint64          `json:"version"`
	Resolution *fsm.Resolution `json:"resolution,omitempty"`
	// Told is what the agent was told, and Unused says why the answer reached no agent.
	Told   string `json:"told,omitempty"`
	Unused string `json:"unused,omitempty"`
	// Policy is the version whose rule settled the request, and Grant the grant that did.
	Policy *PolicyChange  `json:"policy,omitempty"`
	Grant  *history.Given `json:"grant,omitempty"`
}

// Record returns the record of a request, as of a state of its session that was just read.
func (r *Reader) Record(ctx context.Context, state fsm.State, permission string, caller Caller) (Record, error) {
	story, err := history.Reader{Log: r.host.Log(), Session: state.ID}.Story(ctx, state, permission)
	if err != nil {
		return Record{}, cause.In("read", state.ID, err)
	}
	record := Record{Version: story.Version, Resolution: story.Resolution, Told: story.Told, Unused: story.Unused, Grant: story.Grant}
	if story.Resolution == nil {
		rehearsal, err := r.rehearse(ctx, caller)
		if err != nil {
			return Record{}, err
		}
		record.Request = rehearsal.detail(state, story.Request)
		return record, nil
	}
	record.Request = detailOf(state, story.Request)
	record.Request.WaitsFor = ""
	record.Policy, err = r.policyChange(ctx, story.Resolution.PolicyVersion)
	return record, err
}

// policyChange returns one version of the policy, or nil. That the namespace is damaged
// is no reason to withhold the rest of a record.
func (r *Reader) policyChange(ctx context.Context, version uint64) (*PolicyChange, error) {
	if version == 0 {
		return nil, nil
	}
	for change, err := range r.PolicyLog(ctx, version-1) {
		if err != nil && !errors.Is(err, eventlog.ErrCorrupt) {
			return nil, err
		}
		if change.Version == version {
			return &change, nil
		}
		break
	}
	return nil, nil
}
