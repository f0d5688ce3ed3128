package fsm

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"time"
)

// ToolKind is what a tool does. Kinds that are not listed here are always
// asked, except at [LevelYolo].
type ToolKind string

// The tool kinds that the rules know.
const (
	KindRead       ToolKind = "read"
	KindSearch     ToolKind = "search"
	KindEdit       ToolKind = "edit"
	KindDelete     ToolKind = "delete"
	KindMove       ToolKind = "move"
	KindExecute    ToolKind = "execute"
	KindFetch      ToolKind = "fetch"
	KindSwitchMode ToolKind = "switch_mode"
	KindOther      ToolKind = "other"
)

// OptionKind is what choosing an option means. A kind that is not listed here
// never counts as an allow.
type OptionKind string

// The kinds of [Option].
const (
	AllowOnce    OptionKind = "allow_once"
	AllowAlways  OptionKind = "allow_always"
	RejectOnce   OptionKind = "reject_once"
	RejectAlways OptionKind = "reject_always"
)

// Effect returns [Allow], [Deny], or nothing for an unknown kind.
func (k OptionKind) Effect() Effect {
	switch k {
	case AllowOnce, AllowAlways:
		return Allow
	case RejectOnce, RejectAlways:
		return Deny
	}
	return ""
}

// Option is one answer that a request offers.
type Option struct {
	ID   string     `json:"id"`
	Name string     `json:"name"`
	Kind OptionKind `json:"kind"`
	// LeadsTo is the level that the agent is known to act at after this option.
	LeadsTo Level `json:"leadsTo,omitempty"`
	// Mode is the mode that the option switches to. It is filled in for an
	// allow of a switch_mode request whose id is an offered mode.
	Mode string `json:"mode,omitempty"`
	// Saved marks an allow that the agent would keep beyond the session. Under a
	// ceiling or a policy it is told allow_once instead, and a grant is added.
	Saved bool `json:"saved,omitempty"`
}

// Ask raises a permission request.
type Ask struct {
	// Key is the caller's name for the request. While that is open, the same
	// key is the same request, and another one is refused with [ErrKeyReused].
	Key   string
	Title string
	// Description says more than the title, and Origin names a sub-agent.
	Description string
	Origin      string
	// TitleIsCommand says that the title is the command, if the input has none.
	TitleIsCommand bool
	// Dir is where the call runs, and what approvers are shown as that. If Input names a
	// directory, rules go by that one.
	Dir string

	Kind     ToolKind
	Tool     string
	ToolCall string
	// Input is the tool's arguments, and Content what a person should see, such
	// as a diff or a plan, in the form of ACP's tool call content.
	Input   json.RawMessage
	Content json.RawMessage
	// Volatile names keys of Input that differ between equal requests.
	Volatile []string
	// Paths are the files concerned, and Existing says that they all exist.
	Paths    []string
	Existing bool
	// HeldBack says that the agent does its mode's routine work unasked, so that what
	// it asks about is not routine. No level allows it.
	HeldBack bool
	// ForPerson says that the agent wants a person to answer. No rule of a policy allows it.
	ForPerson bool
	// Provisional says that the request may be that of a new session with this id, so
	// the stored mode and grants do not answer it.
	Provisional bool

	// Options defaults to "allow" and "deny", except for an agent's own request
	// through an import or a link that is not remote.
	Options []Option
	// Timeout limits the wait. The policy's expiry applies if it is sooner.
	Timeout time.Duration
}

// Request is a permission request as it is stored: redacted, and cut to size.
type Request struct {
	// ID is Turnstile's own, and unique within the session: p1, p2 and so on.
	ID          string   `json:"id"`
	Session     string   `json:"session"`
	Key         string   `json:"key,omitempty"`
	Title       string   `json:"title"`
	Description string   `json:"description,omitempty"`
	Origin      string   `json:"origin,omitempty"`
	Kind        ToolKind `json:"kind"`
	Tool        string   `json:"tool,omitempty"`
	ToolCall    string   `json:"toolCall,omitempty"`
	// Command is that of [Ask.CommandLine].
	Command string `json:"command,omitempty"`
	// Dir is that of the [Ask], unless it is the session's. It may be relative to that.
	Dir         string          `json:"dir,omitempty"`
	Input       json.RawMessage `json:"input,omitempty"`
	Content     json.RawMessage `json:"content,omitempty"`
	Paths       []string        `json:"paths,omitempty"`
	Options     []Option        `json:"options"`
	Fingerprint string          `json:"fingerprint"`
	// Vague says that only a title that may be cut or not say all tells the request from
	// others, so that no grant allows it.
	Vague bool `json:"vague,omitempty"`
	// ForPerson is that of the [Ask].
	ForPerson bool `json:"forPerson,omitempty"`
	// Demands are those of the rules that asked for it, whatever the policy has become,
	// and Approvals the allows that it has had so far.
	Demands   []Demand   `json:"demands,omitempty"`
	Approvals []Approval `json:"approvals,omitempty"`

	Time     time.Time `json:"time"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Epoch is that of the link that raised the request, if one did.
	Epoch uint64 `json:"epoch,omitempty"`
	// Hook is set if a hook did.
	Hook  Hooked `json:"hook,omitzero"`
	Trace string `json:"trace,omitempty"`
	InForce
}

// InForce is the mode and model of a session at some moment.
type InForce struct {
	Mode  string `json:"mode,omitempty"`
	Level Level  `json:"level,omitempty"`
	Model string `json:"model,omitempty"`
}

// Clone returns a copy that shares no memory with r.
func (r Request) Clone() Request {
	r.Input, r.Content = slices.Clone(r.Input), slices.Clone(r.Content)
	r.Paths, r.Options = slices.Clone(r.Paths), slices.Clone(r.Options)
	r.Demands, r.Approvals = slices.Clone(r.Demands), slices.Clone(r.Approvals)
	for i := range r.Demands {
		r.Demands[i].Approvers = slices.Clone(r.Demands[i].Approvers)
	}
	return r
}

// PermissionRequested opens a request.
type PermissionRequested struct {
	Request
}

func (c Ask) decide(d *decision) error {
	if !sessionMachine.can(d.Phase, onRequest) {
		return d.wrongPhase()
	}
	if err := c.check(); err != nil {
		return err
	}
	if len(c.Options) == 0 && (d.env.Epoch == 0 || d.Link.Remote) && !d.observing {
		c.Options = []Option{{ID: "allow", Name: "Allow", Kind: AllowOnce}, {ID: "deny", Name: "Deny", Kind: RejectOnce}}
	}
	c.Kind, c.Options = d.classify(c)
	if open := d.openUnder(c.Key, d.env.Epoch); open != "" {
		return d.repeatRequest(open, c)
	}
	request, ruling := d.store(c), d.ruling(c)
	request.Demands = orNil(ruling.Demands)
	if err := d.checkRoom(request); err != nil {
		return err
	}
	d.permission = request.ID
	d.emit(PermissionRequested{request})
	switch {
	case d.Turn.Cancelled:
		d.settle(request, ending{on: onCancel, via: ViaCancel, actor: byPolicy(string(ViaCancel)), reason: "the turn was cancelled"})
	case !d.observing:
		if shared := d.shareWithHook(c, request, ruling); !shared {
			d.applyPolicy(c, request, ruling)
		}
	}
	return nil
}

// openUnder returns the id of the request with a key, until its agent has been
// told the outcome.
func (s State) openUnder(key string, epoch uint64) string {
	if key == "" {
		return ""
	}
	request, _ := find(s.Pending, func(r Request) bool { return r.Key == key && r.Epoch == epoch })
	resolution, _ := find(s.Undelivered, func(r Resolution) bool { return r.Key == key && r.Epoch == epoch })
	return cmp.Or(request.ID, resolution.Permission)
}

// repeatRequest takes a request under the key of an open one. An import records
// what happened, and has nobody to refuse.
func (d *decision) repeatRequest(open string, c Ask) error {
	request, _ := d.Request(open)
	if !d.observing && c.fingerprint() != cmp.Or(request.Fingerprint, d.unreleased(open).Fingerprint) {
		return failf(ErrKeyReused, "the key %q is that of another request, %s, which is still open; give each request its own", c.Key, open)
	}
	d.permission = open
	return nil
}

func (c Ask) check() error {
	switch {
	case len(c.Options) > MaxOptions:
		return failf(ErrTooLarge, "the request has %d options; the limit is %d", len(c.Options), MaxOptions)
	case c.Timeout < 0:
		return failf(ErrInvalid, "the timeout %s is negative", c.Timeout)
	case len(c.Input) > 0 && !json.Valid(c.Input):
		return failf(ErrInvalid, "the request's input is not JSON")
	case len(c.Content) > 0 && !json.Valid(c.Content):
		return failf(ErrInvalid, "the request's content is not JSON")
	}
	for i, option := range c.Options {
		if option.ID == "" || slices.ContainsFunc(c.Options[:i], func(o Option) bool { return o.ID == option.ID }) {
			return failf(ErrInvalid, "option %d of the request needs an id of its own, not %.80q", i+1, option.ID)
		}
		err := checkNames("option id", option.ID, "option kind", string(option.Kind), "option's mode", option.Mode)
		if err := cmp.Or(err, option.LeadsTo.check()); err != nil {
			return err
		}
	}
	return checkNames("request key", c.Key, "tool kind", string(c.Kind))
}

func (d *decision) checkRoom(request Request) error {
	options, ids := 0, request.repeatedBytes()
	for _, option := range request.Options {
		options += storedSize(option.ID, option.Name, string(option.Kind), option.Mode)
	}
	for i := range d.Pending {
		ids += d.Pending[i].repeatedBytes()
	}
	switch {
	case len(d.Pending) >= MaxPending:
		return failf(ErrTooLarge, "the session has %d pending requests, which is the limit", MaxPending)
	case options > MaxOptionBytes:
		return failf(ErrTooLarge, "the request's options have %d bytes; the limit is %d", options, MaxOptionBytes)
	case ids > MaxPendingIDBytes:
		return failf(ErrTooLarge, "the ids of the pending requests have %d bytes; the limit is %d", ids, MaxPendingIDBytes)
	}
	return nil
}

// repeatedBytes is how much of the request its expiry stores again.
func (r *Request) repeatedBytes() int {
	return storedSize(r.Key, string(r.Kind), r.ToolCall, r.Trace, r.rejection().ID)
}

// classify finds the options that switch mode. A request that has such options
// and no kind is a request to switch mode.
func (d *decision) classify(c Ask) (ToolKind, []Option) {
	kind, options := c.Kind, append([]Option{}, c.Options...)
	modes := d.Setting(SettingMode).Catalog
	for i, option := range options {
		_, offered := modes.choice(option.ID)
		if offered && option.Kind.Effect() == Allow && (c.Kind == "" || c.Kind == KindSwitchMode) {
			kind, options[i].Mode = KindSwitchMode, option.ID
		}
	}
	return cmp.Or(kind, KindOther), options
}

func (d *decision) store(c Ask) Request {
	redact := d.env.Redact
	options := slices.Clone(c.Options)
	for i := range options {
		options[i].Name = redact.text("option", cmp.Or(options[i].Name, options[i].ID), MaxNameBytes)
	}
	return Request{
		ID: "p" + strconv.Itoa(d.memory.Requests+1), Session: d.env.Session, Key: c.Key,
		Title:       redact.text("title", c.Title, MaxTitleBytes),
		Description: redact.text("description", cmp.Or(c.Description, d.remark), MaxTitleBytes),
		Origin:      d.conceal(c.Origin),
		Kind:        c.Kind, Tool: clip(c.Tool, MaxNameBytes), ToolCall: clip(c.ToolCall, MaxNameBytes),
		Command: clip(c.commandLine(redact), MaxTextBytes), Dir: d.storeDir(c.Dir), ForPerson: c.ForPerson,
		Input: wholeOrPreview(redact.json("input", d.concealKeys(c.Input))), Content: d.storeContent(c.Content),
		Paths: redact.paths(c.Paths), Options: options, Fingerprint: c.fingerprint(), Vague: c.vague(d.env.Epoch != 0 && !d.Link.Remote),
		Time: d.env.Time, Deadline: d.deadline(c.Timeout), Epoch: d.env.Epoch, Hook: d.hooked, Trace: d.env.Trace, InForce: d.inForce(),
	}
}

func (d *decision) storeDir(dir string) string {
	if dir == d.Cwd {
		return ""
	}
	return d.env.Redact.text("path", dir, MaxPathBytes)
}

// storeContent redacts first, since a redactor would not know a secret from a part of it.
func (d *decision) storeContent(content json.RawMessage) json.RawMessage {
	redacted := d.env.Redact.json("content", d.concealKeys(content))
	if len(redacted) > MaxTextBytes && d.env.Shorten != nil {
		if short := d.env.Shorten(content, redacted); len(short) > 0 && fits(short) {
			return short
		}
	}
	return wholeOrPreview(redacted)
}

func (d *decision) deadline(timeout time.Duration) time.Time {
	timeout = shorter(timeout, shorter(d.Policy.Expire, d.mandate().Expire))
	if d.env.Epoch == 0 {
		timeout = cmp.Or(timeout, DefaultTimeout)
	}
	if timeout == 0 || d.observing {
		return time.Time{}
	}
	return d.now.Add(timeout)
}

// shorter takes zero for no limit.
func shorter(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (s State) inForce() InForce { return InForce{Mode: s.Mode, Level: s.Level, Model: s.Model} }

func (r Request) option(id string) (Option, bool) {
	return find(r.Options, func(o Option) bool { return o.ID == id })
}

func (r Request) optionOfKind(kind OptionKind) (Option, bool) {
	return find(r.Options, func(o Option) bool { return o.Kind == kind })
}

// rejection is the option of a bare deny. Without one, the agent is told that
// the request was cancelled.
func (r Request) rejection() Option {
	once, _ := r.optionOfKind(RejectOnce)
	always, _ := r.optionOfKind(RejectAlways)
	return cmp.Or(once, always)
}

func (p PermissionRequested) apply(s *State, _ Event) {
	s.Pending = with(s.Pending, p.Request)
	s.memory.Requests++
}
