package bus

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// maxCommandBytes limits the payload of a command. A longer one is malformed, and
// only this much of it is set aside.
const maxCommandBytes = 16 << 10

// Action is what a [Command] does.
type Action string

// The actions of a command.
const (
	Allow Action = "allow"
	Deny  Action = "deny"
	Set   Action = "set"
)

// Command is the JSON payload of a message to a [Handler], of up to 16 KiB.
type Command struct {
	// ID makes the command idempotent, and comes back in its result. No two
	// commands of an actor may share one. It has up to 256 bytes, and the default
	// is the message's UUID.
	ID      string `json:"id,omitempty"`
	Action  Action `json:"action"`
	Session string `json:"session"`
	// Actor is who the sender says it is. See [HandlerConfig.Identify].
	Actor fsm.Actor `json:"actor,omitzero"`
	// IfVersion, unless it is 0, refuses the command at any other version.
	IfVersion uint64 `json:"ifVersion,omitempty"`

	// An allow or a deny needs a Permission. The rest is as in [fsm.Answer].
	Permission string `json:"permission,omitempty"`
	Option     string `json:"option,omitempty"`
	Reason     string `json:"reason,omitempty"`
	Remember   bool   `json:"remember,omitempty"`

	// A set needs both.
	Setting string `json:"setting,omitempty"`
	Value   string `json:"value,omitempty"`
}

// parseCommand reads and checks a command. The error matches [ErrMalformed], and
// comes with the fields that could be read.
//
// An unknown field is an error: passing over a misspelt "option" would answer
// with another option than the sender meant.
func parseCommand(payload []byte) (Command, error) {
	var c Command
	err := c.decode(payload)
	if err == nil {
		err = c.check()
	}
	if err != nil {
		return c, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return c, nil
}

func (c *Command) decode(payload []byte) error {
	switch {
	case len(payload) > maxCommandBytes:
		return fmt.Errorf("it has %d bytes; the limit is %d", len(payload), maxCommandBytes)
	case !utf8.Valid(payload) || !json.Valid(payload):
		return errors.New("a command is one JSON object in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.DisallowUnknownFields()
	return decoder.Decode(c)
}

func (c Command) check() error {
	switch c.Action {
	case Allow, Deny:
		if c.Permission == "" || c.Setting != "" || c.Value != "" {
			return fmt.Errorf(`%s needs a "permission", and takes no "setting" or "value"`, c.Action)
		}
	case Set:
		if c.Setting == "" || c.Value == "" || c.Permission != "" || c.Option != "" || c.Reason != "" || c.Remember {
			return errors.New(`set needs a "setting" and a "value", and takes no fields of an answer`)
		}
	default:
		return fmt.Errorf(`the "action" is %.80q; choose one of allow, deny, set`, string(c.Action))
	}
	switch {
	case len(c.ID) > maxNameBytes:
		return fmt.Errorf(`the "id" has %d bytes; the limit is %d`, len(c.ID), maxNameBytes)
	case (c.Actor.Kind == "") != (c.Actor.ID == ""):
		return errors.New(`an "actor" needs a "kind" and an "id"`)
	}
	return eventlog.CheckSession(c.Session)
}

func (c Command) translate() fsm.Command {
	if c.Action == Set {
		return fsm.Set{Setting: c.Setting, Value: c.Value}
	}
	return fsm.Answer{Permission: c.Permission, Effect: fsm.Effect(c.Action), Option: c.Option, Reason: c.Reason, Remember: c.Remember}
}

// Status is how a command ended. Later releases may add more.
type Status string

// The statuses of a [Result].
const (
	StatusOK        Status = "ok"        // the answer won, or the set is recorded
	StatusPending   Status = "pending"   // the allow is counted, and the request needs more
	StatusLost      Status = "lost"      // the request was settled first by another
	StatusRefused   Status = "refused"   // the rules forbid it
	StatusNotFound  Status = "not_found" // there is no such session or request
	StatusForbidden Status = "forbidden" // the sender may not do it
	StatusInvalid   Status = "invalid"   // it is malformed, or over a limit
	StatusFailed    Status = "failed"    // this host cannot write to the session
)

// Result is the JSON payload that a [Handler] publishes for a command.
type Result struct {
	// ID, Action and Session are the command's.
	ID      string `json:"id"`
	Action  Action `json:"action,omitempty"`
	Session string `json:"session,omitempty"`

	Status Status `json:"status"`
	Error  string `json:"error,omitempty"`
	// Repeated reports that the command had been delivered before, and was not run again.
	Repeated bool `json:"repeated,omitempty"`
	// Version is that of the session after a command that succeeded.
	Version uint64 `json:"version,omitempty"`
	// Resolution is the one that stands, for the winner and for a loser.
	Resolution *fsm.Resolution `json:"resolution,omitempty"`
	// Approvals is how many a pending request has, of the number that it Needs.
	Approvals int `json:"approvals,omitempty"`
	Needs     int `json:"needs,omitempty"`
	// Current is the setting's value after a set, and Wanted the one that the
	// agent has yet to confirm.
	Current string `json:"current,omitempty"`
	Wanted  string `json:"wanted,omitempty"`
}
