package view

import (
	"cmp"
	"context"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// Detail is a request with what an approver needs beside it. The agent, the directory and
// the labels are those that its session has now.
type Detail struct {
	Request
	Agent  string            `json:"agent,omitempty"`
	Cwd    string            `json:"cwd,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Refusals is nil once the request is settled.
	Refusals []Refusal `json:"refusals,omitzero"`
}

// Refusal is why a caller cannot choose an option now. The empty option is a bare deny.
type Refusal struct {
	Option string `json:"option"`
	Code   string `json:"code"`
	Cause  string `json:"cause"`
}

// Caller is whom refusals are worked out for.
type Caller struct {
	Actor fsm.Actor
	Scope fsm.Scope
	// Barred, if set, is what any answer of the caller's would get before it met the rules.
	Barred error
	// Explain words an error as the caller would be told it. It is called concurrently.
	Explain func(error) (code, cause string)
}

func detailOf(state fsm.State, request fsm.Request) Detail {
	return Detail{Request: RequestOf(request), Agent: state.Agent, Cwd: state.Cwd, Labels: state.Labels}
}

// rehearsal tries a caller's answers on the rules, and records nothing.
type rehearsal struct {
	caller  Caller
	mandate *fsm.Mandate
}

func (r *Reader) rehearse(ctx context.Context, caller Caller) (rehearsal, error) {
	current, err := r.mandates.Confirm(ctx)
	if err != nil {
		return rehearsal{}, err
	}
	return rehearsal{caller, &current.Mandate}, nil
}

// detail returns the form of a pending request.
func (r rehearsal) detail(state fsm.State, request fsm.Request) Detail {
	// No other request bears on a refusal, and each try would expire all that are overdue.
	state.Pending = []fsm.Request{request}

	var answers []fsm.Answer
	for _, option := range request.Options {
		effect := cmp.Or(option.Kind.Effect(), fsm.Allow)
		answers = append(answers, fsm.Answer{Permission: request.ID, Effect: effect, Option: option.ID})
	}
	answers = append(answers, fsm.Answer{Permission: request.ID, Effect: fsm.Deny})

	detail := detailOf(state, request)
	detail.Refusals = []Refusal{}
	for _, answer := range answers {
		if err := r.try(state, answer); err != nil {
			code, cause := r.caller.Explain(err)
			detail.Refusals = append(detail.Refusals, Refusal{answer.Option, code, cause})
		}
	}
	return detail
}

func (r rehearsal) try(state fsm.State, answer fsm.Answer) error {
	if r.caller.Barred != nil {
		return r.caller.Barred
	}
	_, err := fsm.Decide(state, answer, fsm.Env{
		Session: state.ID, Time: time.Now(), Actor: r.caller.Actor, Scope: r.caller.Scope, Mandate: r.mandate,
	})
	return err
}
