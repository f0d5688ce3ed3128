package fsm

import (
	"cmp"
	"errors"
	"time"
)

// Effect is what an answer does.
type Effect string

// The effects of an answer.
const (
	Allow Effect = "allow"
	Deny  Effect = "deny"
)

// Answer settles a request. Of several answers the first wins, and the others
// get a [*SettledError]. An allow that is not the last which the request's Demands
// need is recorded, and leaves it pending.
type Answer struct {
	// Permission is the request's id. Without it, Key names the request.
	Permission string
	Key        string

	// Effect alone picks allow_once, or reject_once and then reject_always. It
	// never picks allow_always, nor one of several allow_once: those are a question.
	Effect Effect
	// Option names an offered option, which must agree with any Effect.
	Option string
	Reason string

	// Remember adds a grant, which lasts for RememberFor if that is set. The
	// agent is told allow_once, so that revoking the grant works.
	Remember    bool
	RememberFor time.Duration

	// Relayed marks an answer from a dialog that cannot be asked again. If it is
	// unclear, or the rules forbid it, it is a deny. If it is late or names
	// no open request, it is dropped. One that is no approver's is refused all the same.
	Relayed bool
	// LeadsTo is the level that a relayed allow takes the agent to, if it says more than its option.
	LeadsTo Level `json:",omitzero"`
}

func (c Answer) decide(d *decision) error {
	request, err := d.pendingRequest(c.Permission, c.Key)
	if err != nil {
		if c.Relayed {
			return nil
		}
		return err
	}
	end := ending{via: ViaAnswer, actor: d.env.Actor, reason: d.env.Redact.text("reason", c.Reason, MaxNameBytes)}
	effect, chosen, err := c.choose(request)
	option := chosen
	if err == nil && effect == Allow {
		option, err = d.allowance(c, request, chosen)
	}
	if err == nil {
		err = d.checkDemands(c, request, effect, option)
	}
	switch {
	case err != nil && (!c.Relayed || errors.Is(err, ErrNotApprover)):
		return err
	case err != nil:
		return d.denyInstead(request, err)
	case effect == Allow:
		end.on, end.option = onAllow, option
		if last := d.approve(request, end); !last {
			return nil
		}
	default:
		end.on, end.option = onDeny, option
	}
	d.settle(request, end)
	// A grant stands in for what the agent would have saved, unless a rule asks each time.
	if standsIn := option != chosen && len(request.Demands) == 0; !c.Remember && !standsIn {
		return nil
	}
	switch err := d.checkGrant(request, effect); {
	case err == nil:
		d.addGrant(request, effect, c.RememberFor)
	case c.Remember:
		return err
	}
	return nil
}

// denyInstead settles a request whose relayed answer was refused, if its actor may deny.
func (d *decision) denyInstead(request Request, refusal error) error {
	if err := d.checkApprover(request, d.env.Actor, Deny); err != nil {
		return err
	}
	end := ending{on: onDeny, option: request.rejection(), via: ViaAnswer, actor: d.env.Actor, reason: d.conceal(refusal.Error())}
	switch {
	case errors.Is(refusal, ErrAboveCeiling):
		end.via = ViaCeiling
	case errors.Is(refusal, ErrFrozen):
		end.via = ViaFreeze
	}
	d.settle(request, end)
	return nil
}

// allowance returns the option that the agent is told for an allow. That is allow_once in
// place of one that it would keep in its own files, where no ceiling or policy reaches,
// or after which it would stop asking what a rule wants asked or denied.
func (d *decision) allowance(c Answer, request Request, chosen Option) (Option, error) {
	if err := cmp.Or(d.checkAllow(chosen), d.checkAllow(Option{ID: chosen.ID, LeadsTo: c.LeadsTo})); err != nil || d.observing || chosen.Mode != "" {
		return chosen, err
	}
	once, err := request.allowOnce()
	lasting := chosen.Kind == AllowAlways && request.Kind != KindSwitchMode
	saved := chosen.Saved && d.keepsAllows()
	asked := lasting && len(request.Demands) > 0
	// An agent may keep more than was asked: all of git, for an allow of git log.
	hides := lasting && chosen.LeadsTo == LevelUnknown && d.mandate().Restricts && err == nil
	if !saved && !asked && !hides || request.restricted() && !c.Relayed {
		return chosen, nil
	}
	if err != nil {
		return Option{}, failf(ErrAboveCeiling, "the agent would save option %q beyond the reach of its ceiling and policy, and %v", chosen.ID, err)
	}
	return once, d.checkAllow(once)
}

// keepsAllows reports whether lasting allows are Turnstile's to keep, and not the agent's.
func (d *decision) keepsAllows() bool {
	return d.Ceiling() != LevelUnknown || d.mandate().PolicyVersion > 0
}

func (c Answer) choose(request Request) (Effect, Option, error) {
	switch {
	case c.Effect != Allow && c.Effect != Deny && (c.Effect != "" || c.Option == ""):
		return "", Option{}, failf(ErrInvalid, "an answer needs an option, or the effect allow or deny, not %.80q", string(c.Effect))
	case c.RememberFor < 0 || c.RememberFor > 0 && !c.Remember:
		return "", Option{}, failf(ErrInvalid, "the term %s needs to be positive, and an answer that is remembered", c.RememberFor)
	}
	option, offered := request.option(c.Option)
	effect := option.Kind.Effect()
	switch {
	case c.Option == "" || !offered && c.Relayed && c.Effect != "":
		return request.bare(c.Effect)
	case !offered:
		return "", Option{}, failf(ErrNotOffered, "option %.80q is not on offer; choose one of %s", c.Option, request.offer())
	case effect == "" || effect != cmp.Or(c.Effect, effect):
		return "", Option{}, failf(ErrNotOffered, "option %q is of kind %q, so it cannot %s the request", option.ID, option.Kind, cmp.Or(c.Effect, "answer"))
	case c.Remember && option.Kind == AllowAlways:
		return request.bare(Allow)
	}
	return effect, option, nil
}

func (r Request) bare(effect Effect) (Effect, Option, error) {
	if effect == Deny {
		return Deny, r.rejection(), nil
	}
	option, err := r.allowOnce()
	return Allow, option, err
}

func (r Request) allowOnce() (Option, error) {
	option, ok := r.optionOfKind(AllowOnce)
	switch {
	case !ok:
		return Option{}, failf(ErrNotOffered, "%q cannot be allowed just once; name one of its options: %s", r.ID, r.offer())
	case r.isQuestion():
		return Option{}, failf(ErrNotOffered, "%q is a question with several answers; name one of its options: %s", r.ID, r.offer())
	}
	return option, nil
}

func (r Request) isQuestion() bool {
	return len(without(r.Options, func(o Option) bool { return o.Kind != AllowOnce })) > 1
}

func (r Request) offer() string {
	return cmp.Or(list(r.Options, func(o Option) string { return o.ID + " (" + string(o.Kind) + ")" }), "there are none")
}
