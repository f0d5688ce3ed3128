package httpapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

// Access is what an [Identity] may do. Any value but these may only read. For
// rules by session, see [turnstile.WithAuthorizer].
type Access string

// The kinds of [Access].
const (
	// AccessRead reads sessions, and changes nothing.
	AccessRead Access = "read"
	// AccessAgent also creates sessions, attaches, reports and asks. It cannot answer a
	// request, set a setting or label, revoke a grant, or change the policy or a freeze.
	// It can only read a session that a proxy or another agent has attached last.
	AccessAgent Access = "agent"
	// AccessFull also answers requests and changes sessions. With a scope, it may freeze
	// the sessions of that scope.
	AccessFull Access = "full"
	// AccessAdmin also applies the policy, and makes and ends any freeze, whatever its scope.
	AccessAdmin Access = "admin"
)

// meets returns the highest need that an access meets, or false if it is none of the kinds.
func (a Access) meets() (need, bool) {
	switch a {
	case AccessAgent:
		return agent, true
	case AccessFull:
		return operator, true
	case AccessAdmin:
		return admin, true
	}
	return reader, a == AccessRead
}

// Identity is who sent a request.
type Identity struct {
	// Actor is the author of what the request changes. A client cannot name another.
	Actor  fsm.Actor `json:"actor"`
	Access Access    `json:"access"`
	// Scope keeps the caller to the sessions that have some labels, in every route. Others
	// do not exist for it, those that it creates get the labels, and it cannot change them.
	// The zero Scope reaches every session, and one with an empty value gives status 401.
	Scope fsm.Scope `json:"labels,omitzero"`
}

// Authenticator says who sent a request. An error gives status 401, and its text
// is shown to the client. It is called concurrently, and again at each heartbeat
// of an event stream.
type Authenticator func(*http.Request) (Identity, error)

// Token is a bearer token, and whom it stands for.
type Token struct {
	Secret string
	Identity
}

// Tokens returns an authenticator for the header "Authorization: Bearer SECRET".
func Tokens(tokens ...Token) (Authenticator, error) {
	if len(tokens) == 0 {
		return nil, fmt.Errorf("%w: there is no token", ErrConfig)
	}
	// Looking up a hash takes a time that says nothing of any secret.
	known := make(map[[sha256.Size]byte]Identity, len(tokens))
	for _, token := range tokens {
		if err := token.check(); err != nil {
			return nil, err
		}
		hash := sha256.Sum256([]byte(token.Secret))
		if other, taken := known[hash]; taken {
			return nil, fmt.Errorf("%w: %q and %q have the same token; give each its own", ErrConfig, other.Actor, token.Actor)
		}
		known[hash] = token.Identity
	}
	return func(r *http.Request) (Identity, error) {
		scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return Identity{}, errors.New(`there is no token; send the header "Authorization: Bearer TOKEN"`)
		}
		identity, ok := known[sha256.Sum256([]byte(strings.TrimSpace(secret)))]
		if !ok {
			return Identity{}, errors.New("the token is not known to this server")
		}
		return identity, nil
	}, nil
}

func (t Token) check() error {
	if err := t.Scope.Check(); err != nil {
		return fmt.Errorf("%w: the labels of %q: %w", ErrConfig, t.Actor, err)
	}
	switch _, known := t.Access.meets(); {
	case t.Actor.Kind == "" || t.Actor.ID == "":
		return fmt.Errorf("%w: a token needs an actor with a kind and an id", ErrConfig)
	case t.Secret == "" || strings.ContainsFunc(t.Secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("%w: the token of %q must be printable ASCII without spaces", ErrConfig, t.Actor)
	case !known:
		return fmt.Errorf("%w: the token of %q needs the access read, agent, full or admin", ErrConfig, t.Actor)
	}
	return nil
}

func (x *exchange) authenticate() (Identity, error) {
	identity, err := x.config.Authenticate(x.r)
	if err == nil && (identity.Actor.Kind == "" || identity.Actor.ID == "") {
		err = errors.New("the request has no identity")
	}
	if err == nil {
		err = identity.Scope.Check()
	}
	if err != nil {
		return Identity{}, refuse(http.StatusUnauthorized, "unauthenticated", "%v", err)
	}
	if _, known := identity.Access.meets(); !known {
		identity.Access = AccessRead
	}
	return identity, nil
}

func (x *exchange) authorize() (err error) {
	if x.identity, err = x.authenticate(); err != nil {
		return err
	}
	if err := x.limits.admit(x.identity); err != nil {
		return err
	}
	return x.route.need.check(x.identity)
}

func (n need) check(identity Identity) error {
	if met, _ := identity.Access.meets(); met >= n {
		return nil
	}
	wanted := AccessFull
	if n == admin {
		wanted = AccessAdmin
	}
	return refuse(http.StatusForbidden, "forbidden", "%s has %s access; use a token with %s access for this route", identity.Actor, identity.Access, wanted)
}

// reauthorize checks that a request which has been open for a while would still be let in.
func (x *exchange) reauthorize() error {
	identity, err := x.authenticate()
	switch {
	case err != nil:
		return err
	case !identity.Scope.Equal(x.identity.Scope):
		return refuse(http.StatusForbidden, "forbidden", "the labels of %s have changed; send the request again", identity.Actor)
	}
	return x.route.need.check(identity)
}

// reauthorizeWait asks again only if access may have changed, so that a credential which is
// good for one use, or expires during a wait, still gets its answer.
func (x *exchange) reauthorizeWait() error {
	select {
	case <-x.recheck:
		return x.reauthorize()
	default:
		return nil
	}
}

func serveIdentity(_ context.Context, x *exchange) error { return x.reply(http.StatusOK, x.identity) }
