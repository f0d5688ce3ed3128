package fsm

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Grant is a remembered answer. It settles later requests that are exactly the
// one that it was given for. An allow does so only in the same working directory.
type Grant struct {
	ID          string `json:"id"`
	Title       string `json:"title"`
	Effect      Effect `json:"effect"`
	Fingerprint string `json:"fingerprint"`
	// Permission is the request that was answered.
	Permission string `json:"permission"`
	Cwd        string `json:"cwd,omitempty"`
	// Given and Expires are by the clock of the host that decided.
	Given   time.Time `json:"given,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// Active reports whether the grant has not expired at a time.
func (g Grant) Active(now time.Time) bool { return g.Expires.IsZero() || now.Before(g.Expires) }

// Revoke forgets a remembered answer.
type Revoke struct {
	Grant string
}

// GrantAdded remembers an answer, in place of an equal one.
type GrantAdded struct {
	Grant
}

// GrantRevoked forgets one.
type GrantRevoked struct {
	Grant string `json:"grant"`
}

func (c Revoke) decide(d *decision) error {
	if !slices.ContainsFunc(d.Grants, func(g Grant) bool { return g.ID == c.Grant }) {
		return failf(ErrNoGrant, "there is no grant %.80q", c.Grant)
	}
	d.emit(GrantRevoked(c))
	return nil
}

// checkGrant returns why an answer to a request cannot be remembered.
func (d *decision) checkGrant(request Request, effect Effect) error {
	expired := func(g Grant) bool { return !g.Active(d.now) }
	switch {
	case request.Kind == KindSwitchMode:
		return failf(ErrRefused, "a request to switch mode cannot be remembered")
	case effect == Allow && request.Vague:
		return failf(ErrRefused, "the allow cannot be remembered: the request has no input, and its title may be cut or not say all; allow it just once")
	case effect == Allow && request.isQuestion():
		return failf(ErrRefused, "the answer to a question cannot be remembered")
	case len(without(d.Grants, expired)) >= MaxGrants:
		return failf(ErrTooLarge, "the session has %d grants, which is the limit; revoke one first", MaxGrants)
	}
	return nil
}

func (d *decision) addGrant(request Request, effect Effect, term time.Duration) {
	grant := Grant{
		ID: d.nextGrant(), Title: clip(request.Title, MaxNameBytes),
		Effect: effect, Fingerprint: request.Fingerprint, Permission: request.ID, Cwd: d.Cwd, Given: d.now,
	}
	if term > 0 {
		grant.Expires = d.now.Add(term)
	}
	d.emit(GrantAdded{grant})
}

func (s State) nextGrant() string { return "g" + strconv.Itoa(s.memory.Grants+1) }

func (d *decision) grantFor(request Request, effect Effect) (Grant, bool) {
	return find(d.Grants, func(g Grant) bool {
		// To forget a deny in another directory would widen the session.
		holds := effect == Deny || g.Cwd == d.Cwd && !request.Vague
		return g.Fingerprint == request.Fingerprint && g.Effect == effect && holds && g.Active(d.now)
	})
}

// vague reports whether other requests may look the same: there is no input and no
// diff, and the title has an ellipsis other than that of a path like ./... in Go. An
// agent's own title may also just name a tool, unless it is a command.
func (c Ask) vague(agents bool) bool {
	hasInput := !slices.Contains([]string{"", "null", "{}", "[]", `""`}, string(bytes.TrimSpace(c.Input)))
	if hasInput || len(c.Content) > 0 && len(c.Paths) > 0 {
		return false
	}
	if agents && c.Kind != KindExecute && len(c.Content)+len(c.Paths) == 0 {
		return true
	}
	return slices.ContainsFunc(strings.Fields(c.Title), func(word string) bool {
		if c.Kind == KindExecute && strings.HasPrefix(word, "./") {
			word = strings.TrimSuffix(word, "/...")
		}
		return strings.Contains(word, "...") || strings.Contains(word, "…")
	})
}

// Same reports whether two requests would do the same, as a grant would judge it.
func (c Ask) Same(other Ask) bool { return c.fingerprint() == other.fingerprint() }

// fingerprint identifies what a request would do. Each part is preceded by its
// length, so no two requests give the same bytes. If the recipe ever changes,
// so must the prefix: older grants then match nothing.
func (c Ask) fingerprint() string {
	volatile := func(depth int, key string, _ []byte) bool { return depth == 0 && slices.Contains(c.Volatile, key) }
	parts := []string{
		string(c.Kind), c.Tool, c.Title, c.Description,
		string(canonical(c.Input, volatile)), string(canonical(c.Content, nil)),
	}
	if c.Dir != "" && !c.inputHasDir() {
		parts = append(parts, "\x00"+c.Dir) // No path starts so.
	}
	hash := sha256.New()
	for _, part := range append(parts, c.Paths...) {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(part), part) // A hash never fails.
	}
	return "v1:" + hex.EncodeToString(hash.Sum(nil))
}

// inputHasDir reports whether Dir only repeats the input's cwd. Such a request had no Dir
// in the first release, whose grants must go on matching it.
func (c Ask) inputHasDir() bool {
	var cwd string
	_ = json.Unmarshal(c.inputField("cwd"), &cwd) // What is no text names no directory.
	return cwd == c.Dir
}

// A grant of format 1 has neither a directory nor a time of its own.
func (p GrantAdded) apply(s *State, e Event) {
	p.Cwd, p.Given = s.Cwd, cmp.Or(p.Given, e.Time)
	stale := func(g Grant) bool {
		// By a fast clock, a deny could be forgotten while it is still in force.
		expired := !g.Active(p.Given) && (g.Effect == Allow || len(s.Grants) >= MaxGrants)
		return expired || g.Fingerprint == p.Fingerprint && g.Effect == p.Effect && (g.Cwd == p.Cwd || p.Effect == Deny)
	}
	s.Grants = with(without(s.Grants, stale), p.Grant)
	s.memory.Grants++
}

func (p GrantRevoked) apply(s *State, _ Event) {
	s.Grants = without(s.Grants, func(g Grant) bool { return g.ID == p.Grant })
}
