package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
)

// tidyLines takes any system's line ends, and the byte order marks of files that were joined.
var tidyLines = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "")

// keyring holds the tokens that a site accepts. Those of its file can be replaced while it serves.
type keyring struct {
	file string
	// owner is TURNSTILE_TOKEN or the generated token, unless its Secret is empty.
	owner   httpapi.Token
	current atomic.Pointer[httpapi.Authenticator]
}

func (k *keyring) authenticate(r *http.Request) (httpapi.Identity, error) {
	return (*k.current.Load())(r)
}

// load reads the file, and returns the tokens that then hold. On an error nothing changes.
// A file that has been emptied withdraws its tokens, but there must be one to begin with.
func (k *keyring) load() ([]httpapi.Token, error) {
	first := k.current.Load() == nil
	if info, err := os.Stat(k.file); !first && err == nil && !info.Mode().IsRegular() {
		// A pipe would seem emptied, or keep its reader waiting.
		return nil, fmt.Errorf("%s is not a plain file, so it is read only at the start", k.file)
	}
	tokens, err := readTokens(k.file)
	if err != nil {
		return nil, err
	}
	if k.owner.Secret != "" {
		tokens = append(tokens, k.owner)
	}
	if first && len(tokens) == 0 {
		return nil, usagef(`%s has no token; give it a line "ACTOR ACCESS TOKEN" for each caller`, k.file)
	}
	authenticate := httpapi.Authenticator(refuseEveryone)
	if len(tokens) > 0 {
		if authenticate, err = httpapi.Tokens(tokens...); err != nil {
			return nil, usagef("%w", err)
		}
	}
	k.current.Store(&authenticate)
	return tokens, nil
}

func refuseEveryone(*http.Request) (httpapi.Identity, error) {
	return httpapi.Identity{}, errors.New("the token is not known to this server")
}

func readTokens(path string) ([]httpapi.Token, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	}
	if err != nil {
		return nil, fmt.Errorf("read --tokens: %w", err)
	}
	var tokens []httpapi.Token
	for i, line := range strings.Split(tidyLines.Replace(string(data)), "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || startsComment(fields[0]) {
			continue
		}
		token, err := parseToken(fields)
		if err != nil {
			return nil, usagef("line %d of %s: %w", i+1, path, err)
		}
		tokens = append(tokens, token)
	}
	return tokens, nil
}

// parseToken never quotes a field in an error, since any may be a secret.
func parseToken(fields []string) (token httpapi.Token, err error) {
	if len(fields) < 3 {
		return token, errors.New(`it is not "ACTOR ACCESS TOKEN [KEY=VALUE...]"`)
	}
	token.Actor, token.Access, token.Secret = fsm.Actor{Kind: fsm.ActorUser, ID: fields[0]}, httpapi.Access(fields[1]), fields[2]
	if kind, id, ok := strings.Cut(fields[0], ":"); ok {
		token.Actor = fsm.Actor{Kind: kind, ID: id}
	}
	switch {
	case !slices.Contains([]httpapi.Access{httpapi.AccessRead, httpapi.AccessAgent, httpapi.AccessFull, httpapi.AccessAdmin}, token.Access):
		return token, errors.New("the access is not read, agent, full or admin")
	case !slices.Contains([]string{fsm.ActorUser, fsm.ActorService, fsm.ActorAgent}, token.Actor.Kind):
		return token, errors.New("the actor is not NAME, user:NAME, service:NAME or agent:NAME")
	}
	token.Scope, err = parseScope(fields[3:])
	return token, err
}

// parseScope takes what follows a token, which may end in a comment.
func parseScope(fields []string) (fsm.Scope, error) {
	if comment := slices.IndexFunc(fields, startsComment); comment >= 0 {
		if slices.ContainsFunc(fields[comment:], isLabel) {
			// To pass over it would let the token reach more sessions than may be meant.
			return fsm.Scope{}, errors.New("its comment holds what looks like a label; put that before the comment, or take it out")
		}
		fields = fields[:comment]
	}
	labels := map[string]string{}
	for _, field := range fields {
		key, value, _ := strings.Cut(field, "=")
		switch {
		case !isLabel(field):
			return fsm.Scope{}, errors.New("what follows the token is not labels, each written as KEY=VALUE")
		case strings.ContainsAny(field, `,"'`):
			return fsm.Scope{}, errors.New("its labels have commas or quotes; write them as team=red env=prod")
		case labels[key] != "":
			return fsm.Scope{}, errors.New("it has two values for one label, and a session has only one; give each its own token")
		}
		labels[key] = value
	}
	scope := fsm.ScopeOf(labels)
	if scope.Check() != nil {
		return scope, fmt.Errorf("no session can have its labels; one has at most %d, each with a key and a value of up to %d bytes of UTF-8",
			fsm.MaxLabels, fsm.MaxLabelBytes)
	}
	return scope, nil
}

func startsComment(field string) bool { return strings.HasPrefix(field, "#") }

// isLabel is false for base64, whose padding is no value.
func isLabel(field string) bool {
	key, value, _ := strings.Cut(field, "=")
	return key != "" && strings.Trim(value, "=") != ""
}

// slips warns of lines that may lack their token, whose first label then stands in for it.
func slips(tokens []httpapi.Token) (warnings []string) {
	for _, token := range tokens {
		if isLabel(token.Secret) {
			warnings = append(warnings, fmt.Sprintf("the token of %s looks like a label; labels follow the token", token.Actor))
		}
	}
	return warnings
}
