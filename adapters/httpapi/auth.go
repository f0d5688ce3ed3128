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
	// AccessRead reads all sessions, and changes nothing.
	AccessRead Access = "read"
	// AccessAgent also creates sessions, attaches, reports and asks. It cannot answer a
	// request, set a setting or label, revoke a grant, or change the policy or a freeze.
	// It can only read a session that a proxy or another agent has attached last.
	AccessAgent Access = "agent"
	// AccessFull may use every route.
	AccessFull Access = "full"
)

// Identity is who sent a request.
type Identity struct {
	// Actor is the author of what the request changes. A client cannot name another.
	Actor  fsm.Actor `json:"actor"`
	Access Access    `json:"access"`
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
	switch {
	case t.Actor.Kind == "" || t.Actor.ID == "":
		return fmt.Errorf("%w: a token needs an actor with a kind and an id", ErrConfig)
	case t.Secret == "" || strings.ContainsFunc(t.Secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("%w: the token of %q must be printable ASCII without spaces", ErrConfig, t.Actor)
	case t.Access != AccessRead && t.Access != AccessAgent && t.Access != AccessFull:
		return fmt.Errorf("%w: the token of %q needs the access read, agent or full", ErrConfig, t.Actor)
	}
	return nil
}

func (x *exchange) authenticate() (Identity, error) {
	identity, err := x.config.Authenticate(x.r)
	if err == nil && (identity.Actor.Kind == "" || identity.Actor.ID == "") {
		err = errors.New("the request has no identity")
	}
	if err != nil {
		return Identity{}, refuse(http.StatusUnauthorized, "unauthenticated", "%v", err)
	}
	if identity.Access != AccessAgent && identity.Access != AccessFull {
		identity.Access = AccessRead
	}
	return identity, nil
}

func (x *exchange) authorize(need need) (err error) {
	if x.identity, err = x.authenticate(); err != nil {
		return err
	}
	access := x.identity.Access
	if need == reader || access == AccessFull || need == agent && access == AccessAgent {
		return nil
	}
	return refuse(http.StatusForbidden, "forbidden", "%s has %s access; use a token with full access for this route", x.identity.Actor, access)
}

func serveIdentity(_ context.Context, x *exchange) error { return x.reply(http.StatusOK, x.identity) }
