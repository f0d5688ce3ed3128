package fsm

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/turnstile/turnstile/internal/plainjson"
)

// Env is everything that a decision needs besides the state and the command.
type Env struct {
	Session string
	Time    time.Time
	Actor   Actor
	Trace   string

	// Key is an idempotency key: a command that was recorded under it is not
	// decided again.
	Key string
	// Version, if set, is the version that the session must be at.
	Version *uint64
	// Versions, unless nil, are those of which it must be at one, and MustExist refuses
	// to create it.
	Versions  []uint64
	MustExist bool
	// Epoch is set by the owner of the agent's link. The command is refused if
	// that link has ended.
	Epoch uint64
	// Confined keeps the actor to sessions that nobody else has attached last.
	Confined bool
	// Scope keeps the actor to the sessions with some labels. Others do not exist for it,
	// one that it creates gets those labels, and it cannot change them.
	Scope Scope

	// Mandate is the namespace's. Without it, what is imposed on the session stays as it is.
	Mandate *Mandate
	Rule    Rule
	Redact  Redactor
	// FollowSymlinks returns where a path leads through symbolic links, or nothing if
	// that is unknown. Without it, a path leads where it says.
	FollowSymlinks func(path string) string
	// Shorten gets a request's content that is over [MaxTextBytes], as it was and redacted.
	// It returns a shorter form of the redacted one, or nothing. Unless that fits, a preview
	// is stored.
	Shorten func(content, redacted json.RawMessage) json.RawMessage
	// Parent is the state of the session that an [Attach] or [Inherit] names as its parent.
	Parent *State
}

// Decision is the result of a command.
type Decision struct {
	// Events are appended together or not at all. There are none if the command
	// changes nothing.
	Events []Event
	// State is the state after them.
	State State
	// Permission is the id of the request that the command raised or answered.
	Permission string
	// Repeated reports that the idempotency key was already recorded.
	Repeated bool
	// Reply is that to a [Hook].
	Reply HookReply
}

// Decide returns the events that a command causes, or why it is refused.
func Decide(s State, command Command, env Env) (Decision, error) {
	if err := env.check(command); err != nil {
		return Decision{}, err
	}
	if err := env.checkReach(s, command); err != nil {
		return Decision{}, err
	}
	d := &decision{State: s, env: env, now: env.Time.UTC().Round(0)}
	d.env.Time = later(d.now, s.Updated)
	if env.Key != "" {
		d.note.Key, d.note.Digest = env.Key, digest(command)
		if receipt, ok := find(s.memory.Receipts, func(n *Note) bool { return n.Key == env.Key }); ok {
			return d.repeat(*receipt)
		}
	}
	if err := d.run(command); err != nil {
		return Decision{}, err
	}
	if err := d.checkStillInScope(); err != nil {
		return Decision{}, err
	}
	return d.result(), nil
}

func (env Env) check(command Command) error {
	switch {
	case command == nil:
		return failf(ErrInvalid, "there is no command")
	case reflect.TypeOf(command).PkgPath() != reflect.TypeFor[Env]().PkgPath():
		// A pointer or a wrapper would slip past every type switch, an authorizer's too.
		return failf(ErrInvalid, "a %T is not a command; pass one of package fsm's by value", command)
	case env.Actor.Kind == "" || env.Actor.ID == "":
		return failf(ErrInvalid, "the command needs an actor with a kind and an id")
	}
	return cmp.Or(checkNames("actor", env.Actor.String(), "trace", env.Trace, "idempotency key", env.Key), env.Scope.Check())
}

// decision is a commit in the making. Its State already includes its events,
// so each rule sees what the rules before it decided.
type decision struct {
	State
	env Env
	// now is the deciding host's own time, which deadlines and grants go by. That of
	// the events never decreases, so one fast clock can hold it ahead.
	now        time.Time
	events     []Event
	note       Note
	permission string
	// observing is set for an import, which records facts and enforces nothing.
	observing bool
	// refused lists the settings whose wishes the agent has turned down in this commit.
	refused []string
	// settled counts the requests that this commit has ended.
	settled int
	// hooked marks the request that a hook raises, and reply is what the hook is told.
	hooked Hooked
	reply  HookReply
	// remark stands in for that request's description, and is no part of its fingerprint.
	remark string
}

func (d *decision) run(command Command) error {
	if d.env.Session == NamespaceID || isForNamespace(command) {
		return d.runInNamespace(command)
	}
	if err := d.admit(command); err != nil {
		return err
	}
	switch command.(type) {
	case Import, Erase:
		return command.decide(d)
	}
	d.impose()
	d.expireOverdue(passingExpiryBytes)
	if err := command.decide(d); err != nil {
		return err
	}
	if d.Phase != Closed {
		d.enforceFreeze()
		d.dropStaleWishes()
		d.enforceCeiling()
	}
	return nil
}

// creates reports whether a command may be the first of a session.
func creates(command Command) bool {
	switch c := command.(type) {
	case Init, Open, Attach, Import:
		return true
	case Hook:
		return c.Step != HookCollect && c.Step != HookLeave
	}
	return false
}

func (d *decision) admit(command Command) error {
	switch _, erasing := command.(Erase); {
	case d.Erased && !erasing:
		return ErrErased
	case d.Version == 0 && !creates(command):
		return ErrNoSession
	}
	return cmp.Or(d.checkHolder(command), d.checkVersion(), d.checkEpoch(command))
}

func (d *decision) checkVersion() error {
	switch want := d.env.Version; {
	case want != nil && *want != d.Version:
		return failf(ErrVersion, "the session is at version %d, not %d", d.Version, *want)
	case d.env.Versions != nil && !slices.Contains(d.env.Versions, d.Version):
		return failf(ErrVersion, "the session is at version %d, which is none of those given", d.Version)
	case d.env.MustExist && d.Version == 0:
		return failf(ErrVersion, "the session does not exist yet")
	}
	return nil
}

func (d *decision) emit(payload Payload) { d.emitAs(d.env.Actor, payload) }

func (d *decision) emitAs(actor Actor, payload Payload) {
	e := Event{
		Session: d.env.Session, Version: d.Version + 1, Time: d.env.Time,
		Actor: actor, Trace: d.env.Trace, Data: payload,
	}
	d.evolve(e)
	d.events = append(d.events, e)
}

func (d *decision) result() Decision {
	if len(d.events) > 0 {
		if d.note.Key != "" {
			d.note.Permission = d.permission
		}
		last := &d.events[len(d.events)-1]
		last.Last, last.Note = true, d.note
		d.remember(d.note)
	}
	return Decision{Events: d.events, State: d.State, Permission: d.permission, Reply: d.reply}
}

func (d *decision) repeat(receipt Note) (Decision, error) {
	if receipt.Digest != d.note.Digest {
		return Decision{}, failf(ErrKeyReused, "the idempotency key %q was used for another command", receipt.Key)
	}
	return Decision{State: d.State, Permission: receipt.Permission, Repeated: true}, nil
}

func (s State) wrongPhase() error {
	return failf(ErrPhase, "the session is %s; a load or resume reopens it", s.Phase)
}

func byPolicy(rule string) Actor { return Actor{Kind: ActorPolicy, ID: rule} }

// digest identifies a command across releases: fields that a later release adds
// are empty in an earlier caller's command, and empty fields are left out.
func digest(command Command) string {
	// Only malformed JSON inside a command fails here, and its rule refuses that.
	fields, _ := plainjson.Marshal(command)
	unnamed := isEmpty
	if _, pointers := command.(SetPolicy); pointers {
		unnamed = isNull // A zero that it names is a change.
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s", command.CommandName(), canonical(fields, unnamed)))
	return hex.EncodeToString(sum[:8])
}

func later(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}
