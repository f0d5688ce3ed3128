package fsm

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/internal/plainjson"
)

// Event is one immutable fact about a session.
type Event struct {
	Session string
	// Version counts a session's events from 1, without gaps.
	Version uint64
	// Time never decreases within a session.
	Time  time.Time
	Actor Actor
	// Trace is a trace id or a W3C traceparent, when one is known.
	Trace string
	Data  Payload

	// Last marks the last event of a commit, which alone has the commit's Note.
	Last bool
	Note Note
}

// Type returns the event's name in the log, such as "mode_changed".
func (e Event) Type() string { return e.Data.EventType() }

// Payload is what an event says: one of this package's event structs, or [Unknown].
//
// A payload whose meaning an earlier release would defeat also has a method
// MinWriter() int, which returns the oldest stored format whose writers may append
// after it, and may depend on its fields. One without that method asks for format 1.
type Payload interface {
	EventType() string
	apply(*State, Event)
}

// Note is what a commit remembers of the command that made it.
type Note struct {
	// Key is the command's idempotency key, and Digest identifies the command.
	Key    string `json:"key,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Permission is the request that a command with a key was about.
	Permission string `json:"permission,omitempty"`
	// Mark is how far an import had come.
	Mark Mark `json:"mark,omitzero"`
}

// Actor is who or what causes an event.
type Actor struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
}

// The usual kinds of [Actor]. A platform may use others.
const (
	ActorUser    = "user"    // a person
	ActorAgent   = "agent"   // the session's agent
	ActorService = "service" // another program
	ActorHost    = "host"    // a Turnstile host
	ActorPolicy  = "policy"  // a rule of the policy by its name, or level, grant, rule, ceiling, freeze, deadline and so on
)

// String returns "kind:id".
func (a Actor) String() string {
	if a == (Actor{}) {
		return ""
	}
	return a.Kind + ":" + a.ID
}

// Unknown is an event from a later release. It changes only the version.
type Unknown struct {
	Type string
	Data json.RawMessage
}

// EventType returns the type that the event was stored with.
func (u Unknown) EventType() string { return u.Type }
func (Unknown) apply(*State, Event) {}

// MarshalJSON returns the payload as it was stored.
func (u Unknown) MarshalJSON() ([]byte, error) { return u.Data.MarshalJSON() }

// wireEvent is an Event as JSON.
type wireEvent[Data any] struct {
	Session string    `json:"session"`
	Version uint64    `json:"version"`
	Type    string    `json:"type"`
	Time    time.Time `json:"time"`
	Actor   Actor     `json:"actor"`
	Trace   string    `json:"trace,omitempty"`
	Data    Data      `json:"data"`
}

// MarshalJSON writes {"session", "version", "type", "time", "actor", "trace", "data"}.
func (e Event) MarshalJSON() ([]byte, error) {
	if e.Data == nil {
		return nil, failf(ErrInvalid, "the event has no payload")
	}
	return plainjson.Marshal(wireEvent[Payload]{e.Session, e.Version, e.Type(), e.Time, e.Actor, e.Trace, e.Data})
}

// UnmarshalJSON reads what MarshalJSON writes, which is also the payload of the
// log's Watermill messages.
func (e *Event) UnmarshalJSON(data []byte) error {
	var w wireEvent[json.RawMessage]
	if err := json.Unmarshal(data, &w); err != nil {
		return err
	}
	payload, err := DecodePayload(w.Type, w.Data, json.Unmarshal)
	*e = Event{Session: w.Session, Version: w.Version, Time: w.Time, Actor: w.Actor, Trace: w.Trace, Data: payload}
	return err
}

// DecodePayload reads the data of an event with a function like [json.Unmarshal].
// A type that this release does not know gives an [Unknown].
func DecodePayload(eventType string, data []byte, unmarshal func([]byte, any) error) (Payload, error) {
	decode, ok := decoders[eventType]
	if !ok {
		return Unknown{Type: eventType, Data: data}, nil
	}
	payload, err := decode(data, unmarshal)
	if err != nil {
		return nil, fmt.Errorf("%s event: %w", eventType, err)
	}
	return payload, nil
}
