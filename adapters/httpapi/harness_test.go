package httpapi_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestMain(m *testing.M) {
	// The fuzzing engine listens for interrupts.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func token(name string, access httpapi.Access) httpapi.Token {
	return httpapi.Token{Secret: name, Identity: httpapi.Identity{Actor: fsm.Actor{Kind: fsm.ActorUser, ID: name}, Access: access}}
}

func tokens() httpapi.Authenticator {
	return must(httpapi.Tokens(token("operator", httpapi.AccessAdmin), token("reviewer", httpapi.AccessFull),
		token("lead", httpapi.AccessAdmin), token("worker", httpapi.AccessAgent), token("auditor", httpapi.AccessRead)))
}

// instance is a handler that serves on loopback.
type instance struct {
	t       *testing.T
	host    *turnstile.Host
	handler *httpapi.Handler
	url     string
	client  *http.Client
	stop    func()
}

// start returns an instance with the session "s", which has the pending request "p1".
func start(t *testing.T, config httpapi.Config) *instance {
	in := serve(t, testkit.NewHost(t, testkit.NewLog(t)), config)
	in.call("POST /v1/sessions", newSession).is(http.StatusCreated)
	in.call("POST /v1/sessions/s/permissions", `{"title": "make"}`).is(http.StatusCreated)
	return in
}

const newSession = `{"id": "s", "mode": "plan", "model": "large", "labels": {"team": "a"}, "policy": {"ceiling": "auto-edit"},
	"modes": [{"id": "plan"}, {"id": "ask", "level": "ask"}, {"id": "yolo"}]}`

// another returns a second instance on the same log.
func (in *instance) another() *instance {
	return serve(in.t, testkit.NewHost(in.t, in.host.Log()), httpapi.Config{})
}

func serve(t *testing.T, host *turnstile.Host, config httpapi.Config) *instance {
	if config.Authenticate == nil {
		config.Authenticate = tokens()
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	in := &instance{
		t: t, host: host, handler: must(httpapi.New(host, config)),
		url: "http://" + listener.Addr().String(), client: &http.Client{Transport: &http.Transport{}},
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := in.handler.Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	})
	in.stop = func() { cancel(); serving.Wait(); in.client.CloseIdleConnections() }
	t.Cleanup(in.stop)
	return in
}

// request is by the operator unless the headers, written "Name: value", say otherwise.
func (in *instance) request(route, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	request := must(http.NewRequestWithContext(in.t.Context(), method, in.url+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer operator")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	return request
}

// call sends a request, and checks it and its response against the OpenAPI file.
func (in *instance) call(route, body string, headers ...string) reply {
	in.t.Helper()
	request := in.request(route, body, headers...)
	response, err := in.client.Do(request)
	if err != nil {
		in.t.Errorf("%s: %v", route, err)
		return reply{t: in.t, route: route}
	}
	defer response.Body.Close()
	r := reply{in.t, route, response.StatusCode, response.Header, must(io.ReadAll(response.Body))}
	conform(in.t, request, body, r)
	return r
}

func (in *instance) do(command fsm.Command, options ...turnstile.CallOption) turnstile.Result {
	return must(in.host.Session("s").Do(in.t.Context(), command, options...))
}

type reply struct {
	t      *testing.T
	route  string
	status int
	header http.Header
	body   []byte
}

// is checks the status, and fields that are written "path.0.to=value".
func (r reply) is(status int, fields ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: status %d, want %d: %s", r.route, r.status, status, r.body)
	}
	for _, field := range fields {
		if path, want, _ := strings.Cut(field, "="); r.field(path) != want {
			r.t.Errorf("%s: %s is %q, want %q: %s", r.route, path, r.field(path), want, r.body)
		}
	}
	return r
}

// refused checks a problem, and some words of its detail.
func (r reply) refused(status int, code, detail string) {
	r.t.Helper()
	if !strings.Contains(r.is(status, "code="+code).field("detail"), detail) {
		r.t.Errorf("%s: want %q in %s", r.route, detail, r.body)
	}
}

// field returns a string as it is, another value as JSON, and nothing as "".
func (r reply) field(path string) string {
	value := json.RawMessage(r.body)
	for key := range strings.SplitSeq(path, ".") {
		var members map[string]json.RawMessage
		var items []json.RawMessage
		if json.Unmarshal(value, &items) == nil && int(key[0]-'0') < len(items) {
			value = items[key[0]-'0']
		} else {
			_ = json.Unmarshal(value, &members)
			value = members[key]
		}
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
