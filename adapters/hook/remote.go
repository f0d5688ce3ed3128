package hook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/internal/hookwire"
	"github.com/turnstile/turnstile/internal/plainjson"
	"github.com/turnstile/turnstile/internal/symlinks"
)

const (
	// pollTime is how long one HTTP request waits. Load balancers often allow a minute.
	pollTime = 25 * time.Second
	// maxResponseBytes is well above the largest pending request.
	maxResponseBytes = 4 << 20
)

// remote is the HTTP API.
type remote struct {
	server, token string
	client        *http.Client
}

// unavailable is a failure that may pass.
type unavailable struct{ error }

func (e unavailable) Unwrap() error { return e.error }

func (remote) transient(err error) bool { return errors.As(err, new(unavailable)) }

func (r remote) send(ctx context.Context, session string, step fsm.Hook) (reply fsm.HookReply, err error) {
	step.Call.Paths = withTargets(step.Call.Paths)
	body, err := plainjson.Marshal(hookwire.Of(step))
	if err != nil {
		return reply, err
	}
	response, err := r.call(ctx, http.MethodPost, "hook", url.Values{"id": {session}}, body)
	if err == nil && json.Unmarshal(response, &reply) != nil {
		err = errors.New("the reply is not Turnstile's; check the server's URL")
	}
	return reply, err
}

// withTargets adds where symbolic links lead, which the server cannot see.
func withTargets(paths []string) []string {
	follow, all := symlinks.Follower(), slices.Clone(paths)
	for _, path := range paths {
		if target := follow(path); target != "" && !slices.Contains(all, target) {
			all = append(all, target)
		}
	}
	return all
}

func (r remote) await(ctx context.Context, session, permission string) error {
	ctx, cancel := context.WithTimeout(ctx, pollTime+stepTimeout)
	defer cancel()
	_, err := r.call(ctx, http.MethodGet, "permissions/"+url.PathEscape(permission), url.Values{"id": {session}, "wait": {pollTime.String()}}, nil)
	return err
}

func (r remote) call(ctx context.Context, method, route string, query url.Values, body []byte) ([]byte, error) {
	if r.server == "" {
		return nil, errors.New("the hook has neither a host nor a server")
	}
	target := strings.TrimRight(r.server, "/") + "/v1/sessions/-/" + route + "?" + query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+r.token)
	request.Header.Set("Content-Type", "application/json")
	client := *cmp.Or(r.client, http.DefaultClient)
	// A redirect could take the call elsewhere, or turn it into a GET.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, unavailable{fmt.Errorf("the server %s cannot be reached: %w", request.URL.Host, failure.Err)}
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	if err != nil {
		return nil, unavailable{fmt.Errorf("the reply of the server %s broke off: %w", request.URL.Host, err)}
	}
	return data, problemOf(response.StatusCode, data, query.Get("id"))
}

// problemOf words the refusal of a step as a host in this process would.
func problemOf(status int, body []byte, session string) error {
	if status == http.StatusOK {
		return nil
	}
	var problem struct{ Detail string }
	_ = json.Unmarshal(body, &problem) // Whatever stands before the server has errors of its own.
	err := fmt.Errorf("the server answered %d: %.1000s", status, cmp.Or(problem.Detail, http.StatusText(status)))
	if words, ok := cause.OfText(problem.Detail, session); ok {
		err = fmt.Errorf("%.1000s", words)
	}
	if status > http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return unavailable{err}
	}
	return err
}
