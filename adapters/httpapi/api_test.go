package httpapi_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const p1 = "/v1/sessions/s/permissions/p1"

func TestAnAgentLivesItsWholeLifeOverHTTP(t *testing.T) {
	in := serve(t, testkit.NewHost(t, testkit.NewLog(t)), httpapi.Config{})
	other := in.another()
	agent := func(route, body string) reply { return in.call(route, body, "Authorization: Bearer worker") }

	agent("POST /v1/sessions", newSession).is(201, "phase=idle", "level=plan", "policy.ceiling=autoEdit")
	agent("POST /v1/sessions", newSession).refused(409, "exists", "already exists")
	agent("POST /v1/sessions/s/turn/start", "").is(200, "phase=running")
	agent("POST /v1/sessions/s/report", `{"mode": "ask", "thought": {"enabled": true, "budgetTokens": 900}, "contextTokens": 8000,
		"catalogs": [{"setting": "fast", "boolean": true}], "options": {"fast": true}}`).is(200, "mode=ask", "thought.budgetTokens=900")
	agent("POST /v1/sessions/s/activity", `{"content": "read 3 files"}`).is(200)
	agent("POST /v1/sessions/s/permissions?wait=1ms", `{"title": "make", "kind": "execute", "input": {"command": "make"}, "timeout": "10m",
		"options": [{"id": "yes", "kind": "allow_once"}, {"id": "ever", "kind": "allow_always", "leadsTo": "yolo"}]}`).
		is(201, "id=p1", "outcome=pending", "request.input.command=make")

	waited := make(chan reply)
	go func() { waited <- agent("GET "+p1+"?wait=1m", "") }()
	other.call("GET /v1/pending", "").is(200, "items.0.title=make", "next=")
	other.call("GET /v1/sessions/s", "").is(200, "phase=requires_action", "pending.0.id=p1")
	other.call("POST "+p1+"/allow", `{"option": "ever"}`).refused(422, "above_ceiling", "ceiling")
	other.call("POST "+p1+"/deny", `{"option": "yes"}`).refused(422, "not_offered", "cannot deny")
	other.call("POST "+p1+"/allow", `{"remember": true, "rememberFor": "1h"}`).is(200, "outcome=allowed")
	(<-waited).is(200, "outcome=allowed", "resolution.option=yes", "resolution.actor.id=operator")

	other.call("GET /v1/sessions/s", "").is(200, "grants.0.effect=allow")
	other.call("DELETE /v1/sessions/s/grants/g1", "").is(200, "grants=[]")
	other.call("DELETE /v1/sessions/s/grants/g1", "").refused(404, "not_found", "no grant")
	other.call("PATCH /v1/sessions/s/labels", `{"labels": {"team": "", "tier": "1"}}`).is(200, `labels={"tier":"1"}`)
	agent("POST /v1/sessions/s/permissions?wait=1m", `{"title": "late", "timeout": "1ms"}`).is(201, "outcome=expired")
	agent("POST /v1/sessions/s/permissions", `{"title": "withdrawn"}`).is(201, "id=p3")
	agent("POST /v1/sessions/s/permissions/p3/cancel", `{"reason": "no need"}`).is(200, "outcome=cancelled")
	agent("POST /v1/sessions/s/turn/cancel", "").is(200)
	agent("POST /v1/sessions/s/turn/end", `{"reason": "cancelled"}`).is(200, "phase=idle")
	agent("POST /v1/sessions/s/close", "").is(200, "phase=closed")
	agent("POST /v1/sessions/s/turn/start", "").refused(409, "wrong_phase", "closed")
	agent("POST /v1/sessions/s/open", `{"cwd": "/project"}`).is(200, "phase=idle", "cwd=/project")

	other.call("GET /v1/sessions/s/audit?limit=2", "").is(200, "items.0.actor=user:operator", "items.1.via=deadline", "next=2")
	other.call("GET /v1/sessions/s/audit?after=2", "").is(200, "items.0.outcome=cancelled", "next=")
	other.call("GET /v1/sessions/s/audit?after=9", "").is(200, "items=[]")
	other.call("GET /v1/sessions/s/history", "").is(200, "items.0.type=session_initialized", "items.0.actor.id=worker", "next=")
	other.call("GET /v1/sessions/s/history?after=2&limit=2", "").is(200, "items.0.version=3", "items.2=", "next=4")
}

func TestOneAnswerWinsAndTheLosersAreToldWhich(t *testing.T) {
	in := start(t, httpapi.Config{})
	instances, replies := []*instance{in, in.another(), in.another()}, make([]reply, 12)
	var answering sync.WaitGroup
	for i := range replies {
		answering.Go(func() { replies[i] = instances[i%3].call("POST "+p1+[]string{"/allow", "/deny"}[i%2], "") })
	}
	answering.Wait()

	standing, winners := in.call("GET "+p1, "").field("resolution"), 0
	for _, r := range replies {
		if r.status == http.StatusOK {
			winners++
			r.is(200, "resolution="+standing)
		} else {
			r.is(409, "code=settled", "resolution="+standing)
		}
	}
	if winners != 1 {
		t.Errorf("%d answers won", winners)
	}
}

func TestAResolutionThatHasLeftTheStateIsStillTold(t *testing.T) {
	in := start(t, httpapi.Config{})
	in.call("POST "+p1+"/deny", `{"reason": "not now"}`).is(200)
	for range fsm.MaxRemembered {
		in.do(fsm.Cancel{Permission: in.do(fsm.Ask{Title: "more"}).Permission})
	}
	in.call("GET "+p1, "").is(200, "resolution.reason=not now")
	in.call("POST "+p1+"/allow", "").is(409, "resolution.outcome=denied")
	in.call("POST /v1/sessions/s/permissions/p999/allow", "").refused(404, "not_found", "no request")
}

func TestSettings(t *testing.T) {
	in := start(t, httpapi.Config{})
	const mode = "PUT /v1/sessions/s/settings/mode"
	in.call(mode, `{"value": "ask"}`).is(200, "mode=ask", "wanted={}")
	in.call(mode, `{"value": "plann"}`).refused(422, "not_offered", "choose one of plan, ask")
	in.call(mode, `{"value": "yolo"}`).refused(422, "above_ceiling", "autoEdit")
	in.call("PUT /v1/sessions/s/settings/thought", `{"value": 8000}`).is(200, "thought.budgetTokens=8000")

	attached := in.do(fsm.Attach{ID: "link", How: fsm.OpenedNew, Report: fsm.Report{Mode: "read-only"}})
	link := turnstile.InEpoch(attached.State.Link.Epoch)
	in.call("POST /v1/sessions/s/report", `{"mode": "yolo"}`).refused(409, "linked", "live agent")
	in.call(mode, `{"value": "plan"}`).is(202, "mode=read-only", "wanted.mode=plan")
	in.call(mode+"?wait=1ms", `{"value": "plan"}`).is(202, "wanted.mode=plan")

	// waiting returns once the agent has been asked for the value.
	waiting := func(value string) (wish string, done <-chan reply) {
		replies := make(chan reply, 1)
		go func() { replies <- in.call(mode+"?wait=1m", `{"value": "`+value+`"}`) }()
		for state, err := range in.host.Session("s").States(t.Context()) {
			if wanted := must(state, err).Setting("mode").Wish; wanted.Value == value {
				return wanted.ID, replies
			}
		}
		return "", nil
	}
	wish, done := waiting("auto-edit")
	in.do(fsm.SetResult{Setting: "mode", Wish: wish, Report: fsm.Report{Mode: "auto-edit"}}, link)
	(<-done).is(200, "mode=auto-edit")
	wish, done = waiting("plan")
	in.do(fsm.SetResult{Setting: "mode", Wish: wish, Refusal: "busy"}, link)
	(<-done).refused(409, "change_failed", "busy")
	_, done = waiting("plan")
	in.handler.Drain()
	(<-done).is(202, "wanted.mode=plan")
	in.call(mode+"?wait=1m", `{"value": "auto-edit"}`).is(202, "wanted.mode=auto-edit")
}

func TestAnIdempotencyKeyWorksOnAnyInstance(t *testing.T) {
	in := start(t, httpapi.Config{})
	other := in.another()
	for i, step := range [][2]string{
		{"POST /v1/sessions", `{"id": "t"}`},
		{"POST /v1/sessions/s/permissions", `{"title": "once"}`},
		{"POST /v1/sessions/s/report", `{"options": {"a": "1", "b": "2", "c": "3", "d": "4"}}`},
		{"POST " + p1 + "/allow", ""},
	} {
		first := in.call(step[0], step[1], fmt.Sprint("Idempotency-Key: k", i))
		again := other.call(step[0], step[1], fmt.Sprintf(`Idempotency-Key: "k%d"`, i)).is(first.status)
		if first.status >= 300 || string(again.body) != string(first.body) || again.header.Get("Idempotent-Replayed") != "true" {
			t.Errorf("%s: first %s, then %s", step[0], first.body, again.body)
		}
	}
	in.call("POST "+p1+"/deny", "", "Idempotency-Key: k3").refused(422, "key_reused", "another command")
	in.call("POST /v1/sessions", "", "Idempotency-Key: k").refused(400, "invalid", `needs an "id"`)
}

func TestIfMatch(t *testing.T) {
	in := start(t, httpapi.Config{})
	const model = "PUT /v1/sessions/s/settings/model"
	stale := in.call("GET /v1/sessions/s", "").header.Get("ETag")
	fresh := in.call(model, `{"value": "a"}`, "If-Match: "+stale).is(200).header.Get("ETag")
	in.call(model, `{"value": "b"}`, "If-Match: "+stale).refused(412, "version_mismatch", "is at version")
	in.call("POST "+p1+"/allow", "", "If-Match: "+stale).is(412)
	in.call(model, `{"value": "b"}`, `If-Match: "other"`).refused(412, "version_mismatch", "none of those")
	in.call(model, `{"value": "b"}`, "If-Match: "+fresh).is(200)
	in.call(model, `{"value": "c"}`, "If-Match: *").is(200)
}

func TestOnlyAWellFormedTraceparentIsStored(t *testing.T) {
	in := start(t, httpapi.Config{})
	const good = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	for sent, want := range map[string]string{good: good, "junk": "", "00-" + strings.Repeat("0", 32) + good[35:]: ""} {
		in.call("POST /v1/sessions/s/permissions", `{"title": "t"}`, "traceparent: "+sent).is(201, "request.trace="+want)
	}
}

func TestPastStates(t *testing.T) {
	in := start(t, httpapi.Config{})
	before := in.call("GET /v1/sessions/s", "")
	moment := must(time.Parse(time.RFC3339, before.field("updated"))).In(time.FixedZone("", 7200))
	for !time.Now().After(moment) { // A coarse clock could give the next event the same time.
		in.call("GET /healthz", "")
	}
	in.call("PUT /v1/sessions/s/settings/mode", `{"value": "ask"}`).is(200)
	in.call("GET /v1/sessions/s?at="+before.field("version"), "").is(200, "mode=plan")
	in.call("GET /v1/sessions/s?at="+moment.Format(time.RFC3339Nano), "").is(200, "mode=plan")
	in.call("GET /v1/sessions/s?at=999", "").refused(404, "not_found", "version 999")
	in.call("GET /v1/sessions/s?at=2001-01-01T00:00:00Z", "").is(404)
	in.do(fsm.Erase{})
	in.call("GET /v1/sessions/s?at=1", "").refused(404, "erased", "erased")
}

func TestListsAreFilteredAndPaged(t *testing.T) {
	in := start(t, httpapi.Config{})
	made := in.call("POST /v1/sessions", "").is(201).field("id")
	next := in.call("GET /v1/sessions?limit=1", "").is(200, "items.0.id=s", "items.1=").field("next")
	in.another().call("GET /v1/sessions?after="+next, "").is(200, "items.0.id="+made, "next=")
	in.call("GET /v1/sessions?phase=idle", "").is(200, "items.0.id="+made, "items.1=")
	in.call("GET /v1/pending?label=team=a", "").is(200, "items.0.id=p1")
	in.call("GET /v1/pending?label=team=b", "").is(200, "items=[]")
	in.call("GET /v1/pending?session="+made, "").is(200, "items=[]")
}

func TestEverySessionIDIsAddressable(t *testing.T) {
	in := start(t, httpapi.Config{})
	for _, id := range []string{"/", ".", "..", "%", "%2F", "-", "a/b", "a/../b", "s/audit", "a b+c?d#e&f;g", "日本語", "{id}", "line\nbreak"} {
		created := in.call("POST /v1/sessions", fmt.Sprintf(`{"id": %q}`, id)).is(201)
		location := must(must(url.Parse("/v1/sessions")).Parse(created.header.Get("Location")))
		in.call("GET "+location.String(), "").is(200, "id="+id)
		in.call("POST /v1/sessions/"+url.PathEscape(id)+"/permissions", `{"title": "t"}`).is(201, "session="+id)
		in.call("POST /v1/sessions/-/permissions/p1/allow?id="+url.QueryEscape(id), "").is(200, "session="+id)
	}
	in.call("GET /v1/sessions/%FF", "").refused(400, "invalid", "not UTF-8")
	in.call("GET /v1/sessions/"+strings.Repeat("x", 257), "").refused(413, "too_large", "256")
}

func TestBadInputIsExplainedAndChangesNothing(t *testing.T) {
	in := start(t, httpapi.Config{})
	const ask, set, allow = "POST /v1/sessions/s/permissions", "PUT /v1/sessions/s/settings/mode", "POST " + p1 + "/allow"
	version := in.call("GET /v1/sessions/s", "").field("version")
	for _, c := range [][3]string{
		{allow, `{"relayed": true}`, `unknown field "relayed"`},
		{allow, `{"actor": "user:other"}`, `unknown field "actor"`},
		{allow, `{"remember": "yes"}`, `"remember" must be true or false`},
		{allow, `{} {}`, "goes on after"},
		{allow, `[]`, "must be a JSON object"},
		{allow, `option=allow`, "invalid character"},
		{allow, "{\"reason\": \"\xff\"}", "not UTF-8"},
		{set, `{"value": "yolo", "level": "plan"}`, `unknown field "level"`},
		{set, `{"value": ["ask"]}`, "must be a string"},
		{set, ``, "needs a setting and a value"},
		{set + "?wait=6m", `{"value": "ask"}`, "at most 5m"},
		{ask, `{}`, `needs a "title"`},
		{ask, `{"title": "t", "epoch": 1}`, `unknown field "epoch"`},
		{ask, `{"title": "t", "timeout": 5}`, "a duration such as"},
		{ask, `{"title": "t", "timeout": "soon"}`, "not a duration"},
		{ask, `{"title": "t", "options": [{"id": "a"}]}`, "needs the kind"},
		{ask, `{"title": "t", "options": [{"id": "a", "kind": "allow_once", "mode": "yolo"}]}`, `unknown field "mode"`},
		{ask + "?wait=soon", `{"title": "t"}`, "such as 30s"},
		{"POST /v1/sessions", `{"id": "t", "policy": {"ceiling": "high"}}`, "not a level"},
		{"POST /v1/sessions/s/report", `{"mode": "yolo", "level": "plan"}`, `unknown field "level"`},
		{"GET /v1/sessions?limit=0", "", "from 1 to 1000"},
		{"GET /v1/sessions?phase=busy", "", "not a phase"},
		{"GET /v1/pending?label=team", "", "KEY=VALUE"},
		{"GET /v1/pending?after=!", "", "token of a page"},
		{"GET /v1/sessions/s?at=yesterday", "", "give a version"},
		{"GET /v1/sessions/s/audit?after=-1", "", "whole number"},
	} {
		in.call(c[0], c[1]).refused(400, "invalid", c[2])
	}
	in.call("GET /v1/sessions/none", "").refused(404, "not_found", "no such session")
	in.call("GET /v1/nothing", "").refused(404, "no_route", "openapi.json")
	in.call("GET "+p1+"/allow", "").refused(405, "method_not_allowed", "takes POST")
	in.call("GET /v1/sessions/s", "").is(200, "version="+version)
}
