package fsm

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// Grant is a remembered answer. It settles later requests that are exactly the
// one that it was given for.
type Grant struct {
	ID          string `json:"id"`
	Title       string `json:"title"`
	Effect      Effect `json:"effect"`
	Fingerprint string `json:"fingerprint"`
	// Permission is the request that was answered.
	Permission string    `json:"permission"`
	Expires    time.Time `json:"expires,omitzero"`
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

func (d *decision) addGrant(request Request, effect Effect, term time.Duration) error {
	expired := func(g Grant) bool { return !g.Active(d.env.Time) }
	switch {
	case request.Kind == KindSwitchMode:
		return failf(ErrRefused, "a request to switch mode cannot be remembered")
	case len(without(d.Grants, expired)) >= MaxGrants:
		return failf(ErrTooLarge, "the session has %d grants, which is the limit; revoke one first", MaxGrants)
	}
	grant := Grant{
		ID: "g" + strconv.Itoa(d.memory.Grants+1), Title: clip(request.Title, MaxNameBytes),
		Effect: effect, Fingerprint: request.Fingerprint, Permission: request.ID,
	}
	if term > 0 {
		grant.Expires = d.env.Time.Add(term)
	}
	d.emit(GrantAdded{grant})
	return nil
}

func (d *decision) grantFor(request Request, effect Effect) (Grant, bool) {
	return find(d.Grants, func(g Grant) bool {
		return g.Fingerprint == request.Fingerprint && g.Effect == effect && g.Active(d.env.Time)
	})
}

// fingerprint identifies what a request would do. Each part is preceded by its
// length, so no two requests give the same bytes. If the recipe ever changes,
// so must the prefix: older grants then match nothing.
func (c Ask) fingerprint() string {
	volatile := func(depth int, key string, _ []byte) bool { return depth == 0 && slices.Contains(c.Volatile, key) }
	parts := []string{
		string(c.Kind), c.Tool, c.Title, c.Description,
		string(canonical(c.Input, volatile)), string(canonical(c.Content, nil)),
	}
	hash := sha256.New()
	for _, part := range append(parts, c.Paths...) {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(part), part) // A hash never fails.
	}
	return "v1:" + hex.EncodeToString(hash.Sum(nil))
}

func (p GrantAdded) apply(s *State, e Event) {
	stale := func(g Grant) bool { return !g.Active(e.Time) || g.Fingerprint == p.Fingerprint && g.Effect == p.Effect }
	s.Grants = with(without(s.Grants, stale), p.Grant)
	s.memory.Grants++
}

func (p GrantRevoked) apply(s *State, _ Event) {
	s.Grants = without(s.Grants, func(g Grant) bool { return g.ID == p.Grant })
}
