package httpapi_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// No body makes the server fail or leave the OpenAPI file, one that is refused
// records nothing, and what is recorded can be read by another host.
func FuzzBodies(f *testing.F) {
	seeds := [][2]string{
		{"POST /v1/sessions", strings.Replace(newSession, `"s"`, `"t"`, 1)},
		{"POST /v1/sessions/s/permissions", `{"title": "t", "input": {"a": [1]}, "options": [{"id": "a", "kind": "allow_once"}], "timeout": "1h"}`},
		{"POST " + p1 + "/allow", `{"option": "allow", "remember": true, "rememberFor": "1h"}`},
		{"POST " + p1 + "/deny", `{"reason": "no"}`},
		{"POST " + p1 + "/cancel", `{"reason": "no"}`},
		{"PUT /v1/sessions/s/settings/thought", `{"value": 8000}`},
		{"PATCH /v1/sessions/s/labels", `{"labels": {"a": "b"}}`},
		{"POST /v1/sessions/s/report", `{"catalogs": [{"setting": "x", "choices": [{"id": "a"}]}], "options": {"x": "a"}, "thought": {"enabled": true}}`},
		{"POST /v1/sessions/s/activity", `{"content": "c"}`},
		{"POST /v1/sessions/s/open", `{"cwd": "/"}`},
	}
	for i, seed := range seeds {
		f.Add(uint8(i), seed[1])
	}
	f.Fuzz(func(t *testing.T, choice uint8, body string) {
		log := testkit.NewLog(t)
		host := testkit.NewHost(t, log, turnstile.WithoutSweep())
		must(0, host.Session("s").Init(t.Context(), fsm.Init{}))
		before := must(host.Session("s").Do(t.Context(), fsm.Ask{Title: "make"})).Position

		route := seeds[int(choice)%len(seeds)][0]
		request := (&instance{t: t, url: "http://localhost"}).request(route, body)
		response := httptest.NewRecorder()
		must(httpapi.New(host, httpapi.Config{Authenticate: tokens()})).ServeHTTP(response, request)

		conform(t, request, "", reply{t, route, response.Code, response.Header(), response.Body.Bytes()})
		if response.Code >= http.StatusInternalServerError || response.Code >= http.StatusBadRequest && must(log.Head(t.Context())) != before {
			t.Fatalf("%s: %d %s", route, response.Code, response.Body)
		}
		must(testkit.NewHost(t, log, turnstile.WithoutSweep()).Session("s").State(t.Context()))
	})
}
