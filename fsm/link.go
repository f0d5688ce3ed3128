package fsm

import (
	"cmp"
	"slices"
	"time"
)

// Link is the newest attachment of a live agent to a session.
type Link struct {
	// Epoch counts attachments, and is 0 if there never was one.
	Epoch uint64 `json:"epoch"`
	// Live is false once the agent is gone or the session is closed.
	Live bool `json:"live,omitempty"`
	// ID names the attachment, and Owner the host that holds the agent's pipes.
	ID    string `json:"id"`
	Owner string `json:"owner"`
	// Lease is how long the owner may be silent before any host detaches it.
	Lease time.Duration `json:"leaseNs"`
	// ModeFromNextTurn says that the agent confirms a mode at once but applies
	// it only to later turns, so narrowing the mode cancels the turn.
	ModeFromNextTurn bool `json:"modeFromNextTurn,omitempty"`
	// SetsUnanswered says that the agent gives a set no result. All wishes are due at
	// once, and a report of the wanted value confirms it.
	SetsUnanswered bool `json:"setsUnanswered,omitempty"`
	// Remote says that the agent records its own facts under the epoch, on any host.
	Remote bool `json:"remote,omitempty"`
	// Holder is the actor that attached, if it was confined or remote.
	Holder Actor `json:"holder,omitzero"`
	// For is whom the agent works for.
	For Actor `json:"for,omitzero"`
}

// Attach makes the sender the owner of a session's agent, and creates the
// session if need be. It always wins: it raises the epoch and abandons older
// requests. Unless the session is new, values that differ from the log's are
// recorded, the log's become wanted, and prompts are held until they are back.
// Permissions are restored upwards only if the last link ended by its own [Detach].
type Attach struct {
	// ID names the attachment. Attaching again under the live link's ID keeps
	// its epoch and its requests.
	ID string
	// Owner and Lease are filled in by the host.
	Owner string
	Lease time.Duration

	Agent string
	Cwd   string
	// For is whom the agent works for, who becomes one of the session's Owners.
	For Actor `json:",omitzero"`
	// These three are those of the [Link].
	ModeFromNextTurn, SetsUnanswered, Remote bool

	How    Opening
	Report Report
	Labels map[string]string
	// Policy changes the stored policy in the fields that it names.
	Policy SetPolicy

	// Resume is the epoch of an owner that was taken for dead but still has its
	// agent. It restores nothing, and is refused with [ErrFenced] if another
	// owner has attached since.
	Resume uint64
	// Follows is the epoch of the sender's own earlier link, if it has recorded all
	// of that link's facts. It stands for a detach.
	Follows uint64

	// Parent is the session that a new one was forked from, or whose Subagent it is.
	// The new session starts with its parent's permissions, policy, labels and remembered denies.
	Parent   string
	Subagent bool
}

// Detach ends the link of an epoch and abandons its requests. It does nothing
// if that link has already ended.
type Detach struct {
	Epoch  uint64
	Reason string
	// Sender is filled in by the host. Only the link's owner knows that the log has
	// all of its facts, and says with Unrecorded that it has not.
	Sender     string `json:"-"`
	Unrecorded bool
}

// AgentAttached starts a link.
type AgentAttached struct {
	Link
	Agent string `json:"agent,omitempty"`
	Cwd   string `json:"cwd,omitempty"`
	// Continued marks a link that was live already, and has learnt its Cwd.
	Continued bool    `json:"continued,omitempty"`
	How       Opening `json:"how,omitempty"`
	Parent    string  `json:"parent,omitempty"`
	// Whole says that no fact of an earlier link is missing.
	Whole bool `json:"whole,omitempty"`
}

// AgentDetached ends a link.
type AgentDetached struct {
	Epoch  uint64 `json:"epoch"`
	Reason string `json:"reason,omitempty"`
	// Whole says that the link's owner ended it, with all its facts on record.
	Whole bool `json:"whole,omitempty"`
}

func (c Attach) decide(d *decision) error {
	if err := c.check(); err != nil {
		return err
	}
	if d.Version == 0 {
		d.initialize(SessionInitialized{Agent: c.Agent, Cwd: c.Cwd})
	}
	link := Link{
		Epoch: d.Link.Epoch, Live: true, ID: c.ID, Owner: c.Owner, Lease: c.Lease,
		ModeFromNextTurn: c.ModeFromNextTurn, SetsUnanswered: c.SetsUnanswered, Remote: c.Remote, For: c.For,
	}
	if d.env.Confined || c.Remote {
		link.Holder = d.env.Actor
	}
	attached := AgentAttached{Link: link, Agent: c.Agent, Cwd: c.Cwd, How: c.How, Parent: c.Parent}
	switch {
	case link != d.Link:
		// An earlier try, whose outcome the owner never learnt, may have lapsed in its turn.
		retried := d.Link.ID == c.ID && d.Link.Owner == c.Owner
		if c.Resume != 0 && (c.Resume != d.Link.Epoch && !retried || d.Phase != Detached) {
			return failf(ErrFenced, "the session has moved on since epoch %d", c.Resume)
		}
		attached.Epoch, attached.Whole = link.Epoch+1, d.wholeFor(c)
		d.settleAll(onAbandon, ViaDetach, d.env.Actor, "the agent was attached again")
		d.emit(attached)
	case cmp.Or(c.Cwd, d.Cwd) != d.Cwd:
		attached.Continued = true
		d.emit(attached)
	}
	parent := d.parent(c.Parent)
	if err := cmp.Or(d.inheritPolicy(parent), Label{Labels: d.withoutEscapes(c.Labels)}.decide(d), c.Policy.decide(d)); err != nil {
		return err
	}
	switch {
	case c.Resume != 0:
		return d.record(c.Report)
	case c.How == OpenedNew:
		d.reset()
		return d.inheritPermissions(c, parent)
	}
	return d.restore(c.Report)
}

// wholeFor reports whether the log has every fact from before an attachment.
func (s State) wholeFor(c Attach) bool {
	if s.Hooks.Attached {
		return false // No hook runs when a person changes the mode.
	}
	return s.Link.Epoch == 0 || s.Link.Epoch == cmp.Or(c.Follows, c.Resume) || !s.Link.Live && s.memory.Whole
}

func (c Attach) check() error {
	if c.ID == "" || c.Owner == "" || c.Lease <= 0 {
		return failf(ErrInvalid, "an attachment needs an id, an owner and a lease")
	}
	if c.Parent != "" && c.How != OpenedNew || c.Subagent && c.Parent == "" {
		return failf(ErrInvalid, "only a new session has a parent, and a sub-agent's needs one")
	}
	return cmp.Or(checkNames("attachment id", c.ID, "owner", c.Owner, "parent", c.Parent, "actor", c.For.String()), checkOrigin(c.Agent, c.Cwd), c.How.check())
}

func (c Detach) decide(d *decision) error {
	if d.Link.Live && d.Link.Epoch == c.Epoch {
		reason := "the agent is gone"
		if d.env.Actor.Kind == ActorHost && c.Reason != "" {
			reason = clip(c.Reason, MaxNameBytes) // It was not the agent's doing.
		}
		d.settleAll(onAbandon, ViaDetach, d.env.Actor, reason)
		whole := !c.Unrecorded && (d.env.Epoch != 0 || cmp.Or(c.Sender, d.Link.Owner) == d.Link.Owner)
		d.emit(AgentDetached{Epoch: c.Epoch, Reason: d.conceal(c.Reason), Whole: whole})
	}
	return nil
}

// checkEpoch fences an owner whose link has ended. After a close the owner may
// still record what it told the agent.
func (d *decision) checkEpoch(command Command) error {
	_, releasing := command.(Release)
	switch epoch := d.env.Epoch; {
	case epoch == 0:
		return nil
	case epoch != d.Link.Epoch:
		return failf(ErrFenced, "another host has attached the session (epoch %d, not %d)", d.Link.Epoch, epoch)
	case d.Link.Live || releasing && d.Phase == Closed:
		return nil
	}
	return failf(ErrFenced, "the link of epoch %d has ended; the session is %s", d.Link.Epoch, d.Phase)
}

// checkHolder keeps a confined actor off the sessions of other agents, detached and
// closed ones too: a mode reported there would be restored at the next load.
func (d *decision) checkHolder(command Command) error {
	_, creating := command.(Init)
	hook, _ := command.(Hook)
	switch {
	case creating || !d.env.Confined:
		return nil
	case d.Hooks.Attached:
		if d.Hooks.Holder == d.env.Actor {
			return nil
		}
	case d.Link.Epoch == 0 || d.Link.Holder == d.env.Actor || d.changesNothing(hook.Step):
		return nil
	}
	return failf(ErrConfined, "%s may act only on sessions that it has attached itself or that nobody has, and this one is a proxy's or another agent's", d.env.Actor)
}

// speaksForAgent guards the agent's facts: while there is a link, only its
// owner knows them.
func (d *decision) speaksForAgent() error {
	if d.Link.Live && d.env.Epoch == 0 {
		return failf(ErrFenced, "the session has a live agent, and only its host %s can speak for it", d.Link.Owner)
	}
	return nil
}

func (d *decision) ownsLink() error {
	if d.env.Epoch == 0 {
		return failf(ErrFenced, "only the owner of the agent's link can send this command")
	}
	return nil
}

func (p AgentAttached) apply(s *State, _ Event) {
	s.Link = p.Link
	s.addOwner(p.For)
	if p.Continued {
		return
	}
	s.Turn, s.Undelivered, s.memory.Unreleased = Turn{}, nil, nil
	s.memory.Restores, s.memory.TrustNext, s.memory.Whole = nil, false, p.Whole
	s.memory.FirstSeen = p.How != OpenedNew && !slices.ContainsFunc(s.Settings, func(x Setting) bool { return x.guarded() && x.Value != "" })
	s.changeGuards(func(g *guard) { g.Exceeded, g.Held = false, s.intended(g.Setting) })
}

func (p AgentDetached) apply(s *State, _ Event) {
	s.Link.Live, s.Turn, s.Undelivered, s.memory.Unreleased = false, Turn{}, nil, nil
	s.memory.Whole = p.Whole
}
