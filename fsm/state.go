package fsm

import (
	"maps"
	"slices"

	"github.com/turnstile/turnstile/internal/plainjson"
)

// FoldVersion changes whenever a State built by an earlier release may differ
// from one built by this release. Snapshots name it.
const FoldVersion = 4

// State is a session as its events left it. The zero State is a session that
// does not exist.
type State struct {
	Summary
	// Cwd repeats that of the summary, which the first release did not have there.
	Cwd    string `json:"cwd,omitempty"`
	Link   Link   `json:"link,omitzero"`
	Hooks  Hooks  `json:"hooks,omitzero"`
	Turn   Turn   `json:"turn,omitzero"`
	Policy Policy `json:"policy,omitzero"`
	// Imposed is what the namespace held the session to at its last command.
	Imposed Imposed `json:"imposed,omitzero"`
	// Owners are whom the agent works for: the session's creator, and whomever it was attached for.
	Owners []Actor `json:"owners,omitempty"`
	// Blocked says why prompts are refused, after the mode or an option that holds
	// permissions could not be restored.
	Blocked  string    `json:"blocked,omitempty"`
	Settings []Setting `json:"settings,omitempty"`
	// Pending holds the open requests, oldest first.
	Pending []Request `json:"pending,omitempty"`
	// Undelivered holds the resolutions that the link has yet to tell its agent.
	Undelivered []Resolution `json:"undelivered,omitempty"`
	// Grants may include expired ones; see [Grant.Active].
	Grants []Grant `json:"grants,omitempty"`

	memory memory
}

// memory is what the rules remember and users do not need.
type memory struct {
	Requests    int           `json:"requests,omitempty"`
	Grants      int           `json:"grants,omitempty"`
	Resolutions []*Resolution `json:"resolutions,omitempty"`
	Receipts    []*Note       `json:"receipts,omitempty"`
	Marks       []Mark        `json:"marks,omitempty"`
	Guards      []guard       `json:"guards,omitempty"`
	// Unreleased holds the fingerprints of the undelivered resolutions' requests.
	Unreleased []unreleased `json:"unreleased,omitempty"`
	// Calls holds the calls that hooks have asked about, until they are over.
	Calls []hookedCall `json:"calls,omitempty"`
	// BeforeTurn is the number of requests that were raised before the turn.
	BeforeTurn int `json:"beforeTurn,omitempty"`
	// TrustNext is set by an allowed switch_mode request.
	TrustNext bool `json:"trustNext,omitempty"`
	// Whole says that no fact is missing of the last link that ended.
	Whole bool `json:"whole,omitempty"`
	// FirstSeen says that the log held no mode when the agent loaded the session.
	FirstSeen bool `json:"firstSeen,omitempty"`
	// Restores lists the settings that were wished back since the last attach.
	Restores []string `json:"restores,omitempty"`
	// Namespace is set only in the state of [NamespaceID].
	Namespace *Namespace `json:"namespace,omitempty"`
}

// Evolve returns the state after an event.
func Evolve(s State, e Event) State {
	s.evolve(e)
	return s
}

func (s *State) evolve(e Event) {
	s.Summary.Cwd = s.Cwd // A state that was built by hand, or from its JSON, has only the latter.
	s.apply(e)
	s.Cwd = s.Summary.Cwd
	e.Data.apply(s, e)
	s.followHooks(e)
	s.remember(e.Note)
}

func (s *State) remember(note Note) {
	if s.Erased {
		return
	}
	if note.Key != "" {
		s.memory.Receipts = keepLast(s.memory.Receipts, new(note), MaxRemembered)
	}
	if note.Mark.Source != "" {
		others := without(s.memory.Marks, func(m Mark) bool { return m.Source == note.Mark.Source })
		s.memory.Marks = keepLast(others, note.Mark, MaxRemembered)
	}
}

// CheckExists returns nil, or [ErrNoSession] or [ErrErased].
func (s State) CheckExists() error {
	switch {
	case s.Erased:
		return ErrErased
	case s.Version == 0:
		return ErrNoSession
	}
	return nil
}

// Clone returns a copy whose exported fields share no memory with s.
func (s State) Clone() State {
	s.Labels, s.Owners = maps.Clone(s.Labels), slices.Clone(s.Owners)
	s.Undelivered, s.Grants = slices.Clone(s.Undelivered), slices.Clone(s.Grants)
	s.Settings, s.Pending = slices.Clone(s.Settings), slices.Clone(s.Pending)
	for i := range s.Settings {
		s.Settings[i].Catalog.Choices = slices.Clone(s.Settings[i].Catalog.Choices)
	}
	for i := range s.Pending {
		s.Pending[i] = s.Pending[i].Clone()
	}
	return s
}

type snapshot struct {
	State
	Memory memory `json:"memory"`
}

// Snapshot returns the whole state, with what its JSON form leaves out.
func (s State) Snapshot() ([]byte, error) { return plainjson.Marshal(snapshot{s, s.memory}) }

// DecodeSnapshot reads what [State.Snapshot] wrote under the same [FoldVersion],
// with a function like [encoding/json.Unmarshal].
func DecodeSnapshot(data []byte, unmarshal func([]byte, any) error) (State, error) {
	var snap snapshot
	if err := unmarshal(data, &snap); err != nil {
		return State{}, failf(ErrInvalid, "unreadable snapshot: %v", err)
	}
	if slices.Contains(snap.Memory.Resolutions, nil) || slices.Contains(snap.Memory.Receipts, nil) {
		return State{}, failf(ErrInvalid, "unreadable snapshot: it has an empty entry")
	}
	snap.memory, snap.Summary.Cwd = snap.Memory, snap.Cwd
	return snap.State, nil
}

// The helpers below never write to the slice that they are given, because
// earlier states share it. An empty result is nil, as it is after a snapshot.

func with[T any](items []T, item T) []T { return append(slices.Clip(items), item) }

func keepLast[T any](items []T, item T, limit int) []T {
	return with(items[max(0, len(items)+1-limit):], item)
}

func without[T any](items []T, drop func(T) bool) []T {
	if !slices.ContainsFunc(items, drop) {
		return items
	}
	return orNil(slices.DeleteFunc(slices.Clone(items), drop))
}

func orNil[S ~[]T, T any](items S) S {
	if len(items) == 0 {
		return nil
	}
	return items
}

func find[T any](items []T, match func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	return found, false
}
