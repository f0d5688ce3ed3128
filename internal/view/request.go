package view

import "github.com/turnstile/turnstile/fsm"

// Request is a pending request. If it has approvers, Needs is how many must allow it,
// and WaitsFor says in words what is left.
type Request struct {
	fsm.Request
	Needs    int    `json:"needs,omitempty"`
	WaitsFor string `json:"waitsFor,omitempty"`
}

// RequestOf returns the form of a request.
func RequestOf(r fsm.Request) Request {
	request := Request{Request: r, WaitsFor: r.WaitsFor()}
	if request.WaitsFor != "" {
		request.Needs = r.Needs()
	}
	return request
}

// RequestsOf returns the forms of some requests, and never nil.
func RequestsOf(pending []fsm.Request) []Request {
	requests := make([]Request, len(pending))
	for i := range pending {
		requests[i] = RequestOf(pending[i])
	}
	return requests
}

// Permission is where a request stands: it has a Request while it is pending,
// and a Resolution from then on.
type Permission struct {
	ID         string          `json:"id"`
	Session    string          `json:"session"`
	Outcome    fsm.Outcome     `json:"outcome"`
	Request    *Request        `json:"request,omitempty"`
	Resolution *fsm.Resolution `json:"resolution,omitempty"`
}

// Pending returns where an open request stands.
func Pending(r fsm.Request) Permission {
	return Permission{ID: r.ID, Session: r.Session, Outcome: fsm.Pending, Request: new(RequestOf(r))}
}

// Settled returns where a request of a session stands once it has ended.
func Settled(session string, r fsm.Resolution) Permission {
	return Permission{ID: r.Permission, Session: session, Outcome: r.Outcome, Resolution: &r}
}
