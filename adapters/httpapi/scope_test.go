package httpapi_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const (
	asRed    = "Authorization: Bearer red"
	asBlue   = "Authorization: Bearer blue"
	asRedBot = "Authorization: Bearer red-bot"
)

func team(name string) map[string]string { return map[string]string{"team": name} }

func teamToken(name string, access httpapi.Access, of string) httpapi.Token {
	scoped := token(name, access)
	scoped.Scope = fsm.ScopeOf(team(of))
	return scoped
}

func teamTokens() httpapi.Authenticator {
	return must(httpapi.Tokens(
		token("operator", httpapi.AccessAdmin), token("reviewer", httpapi.AccessFull), teamToken("red-admin", httpapi.AccessAdmin, "red"),
		teamToken("red", httpapi.AccessFull, "red"), teamToken("red-bot", httpapi.AccessAgent, "red"), teamToken("blue", httpapi.AccessFull, "blue")))
}

// startRed is start, with "s" in the team red.
func startRed(t *testing.T, config httpapi.Config, options ...turnstile.Option) *instance {
	if config.Authenticate == nil {
		config.Authenticate = teamTokens()
	}
	in := serve(t, testkit.NewHost(t, testkit.NewLog(t), options...), config)
	in.call("POST /v1/sessions", `{"id": "s"}`, asRedBot).is(http.StatusCreated, "labels.team=red")
	in.call("POST /v1/sessions/s/permissions", `{"title": "make"}`, asRedBot).is(http.StatusCreated)
	return in
}

func (in *instance) moveTo(name string) { in.do(fsm.Label{Labels: team(name)}) }

func TestATeamsSessionsGetItsLabelsAndKeepThem(t *testing.T) {
	in := startRed(t, httpapi.Config{})
	in.call("GET /v1/me", "", asRed).is(200, "labels.team=red")
	in.call("POST /v1/sessions", `{"labels": {"env": "test"}}`, asRedBot).is(201, "labels.team=red", "labels.env=test")
	in.call("POST /v1/sessions/opened/open", "", asRedBot).is(200, "labels.team=red")
	in.open("POST /v1/sessions/linked/link", "", asRedBot).has("session.labels.team=red")
	in.call("POST /v1/sessions/hooked/hook", `{"step": "start", "labels": {"team": "blue"}}`, asRedBot).is(403)
	in.call("POST /v1/sessions/hooked/hook", `{"step": "start"}`, asRedBot).is(200)
	in.call("GET /v1/sessions/hooked", "").is(200, "labels.team=red")
	for _, session := range []string{"hooked", "none"} {
		in.call("POST /v1/sessions/"+session+"/hook", `{"step": "collect", "permission": "p1"}`, asBlue).
			is(404, `detail=hook in session "`+session+`": no such session`)
	}
	for _, value := range []string{"blue", ""} {
		in.call("POST /v1/sessions", `{"id": "stray", "labels": {"team": "`+value+`", "env": "test"}}`, asRedBot).
			is(map[string]int{"blue": 403, "": 201}[value])
		in.call("PATCH /v1/sessions/s/labels", `{"labels": {"team": "`+value+`"}}`, asRed).refused(403, "forbidden", `team="red"`)
	}
	in.call("GET /v1/sessions/stray", "").is(200, "labels.team=red")
	in.call("PATCH /v1/sessions/s/labels", `{"labels": {"team": "red", "env": "test"}}`, asRed).is(200, "labels.env=test")
	in.call("POST /v1/sessions", `{"id": "s"}`, asRed).is(409, "code=exists")
	in.call("POST /v1/sessions", `{"id": "s"}`, asBlue).refused(404, "not_found", "choose another")
}

func TestASessionAndItsPastGoWithItsLabels(t *testing.T) {
	in := startRed(t, httpapi.Config{Metrics: http.NotFoundHandler()})
	const key = "Idempotency-Key: k"
	in.call("POST /v1/sessions/s/permissions", `{"title": "again"}`, asRed, key).is(201)
	in.listen("/v1/events", asRed).has("session=s")
	in.moveTo("blue")
	in.call("POST /v1/sessions/s/permissions", `{"title": "again"}`, asRed, key).is(404)
	in.call("GET /v1/sessions/s?at=1", "", asRed).is(404)
	in.call("GET /v1/audit", "", asRed).is(200, "items.0=")
	in.call("GET /v1/audit", "", asBlue).is(200, "items.0.title=make")
	in.call("POST /v1/policy/replay", `{"text": "{}"}`, asBlue).is(200, "requests=2")
	if metrics := in.call("GET /metrics", "", asBlue).is(200).body; !strings.Contains(string(metrics), "\nturnstile_pending_requests 2\n") {
		t.Errorf("got %s", metrics)
	}
	in.listen("/v1/events", asBlue).has("session=s", "version=1")
	in.call("POST /v1/sessions", `{"id": "next"}`, asRed).is(201)
	in.listen("/v1/events", asRed).has("session=next")

	in.do(fsm.Erase{})
	for _, route := range []string{"GET /v1/sessions/s", "GET /v1/sessions/s/history", "POST /v1/sessions/s/open"} {
		in.call(route, "", asRed).is(404, "code=not_found")
	}
}

func TestTheScopeIsCheckedInTheCommit(t *testing.T) {
	var move atomic.Pointer[instance]
	in := startRed(t, httpapi.Config{}, turnstile.WithAuthorizer(func(context.Context, turnstile.Call) error {
		if other := move.Swap(nil); other != nil {
			other.moveTo("blue") // On another host, so this one's cache still says red.
		}
		return nil
	}))
	move.Store(in.another())
	in.call("POST "+p1+"/allow", "", asRed).is(404)
	in.call("GET "+p1, "", asBlue).is(200, "outcome=pending")
}

func TestAnAuthorizerIsNotShownAnotherTeamsRequest(t *testing.T) {
	in := startRed(t, httpapi.Config{}, turnstile.WithAuthorizer(func(_ context.Context, call turnstile.Call) error {
		if request, ok := call.Request(); ok {
			return errors.New(request.Title)
		}
		return nil
	}))
	in.call("POST "+p1+"/allow", "", asRed).refused(403, "forbidden", "make")
	in.call("POST "+p1+"/allow", "", asBlue).is(404)
}

func TestWhatIsOpenEndsWhenItsSessionLeavesTheTeam(t *testing.T) {
	in := startRed(t, httpapi.Config{Heartbeat: 10 * time.Millisecond})
	all, arriving := in.listen("/v1/events?after=now", asRed), in.listen("/v1/events?after=now", asBlue)
	waited := make(chan reply)
	go func() { waited <- in.call("POST /v1/sessions/s/permissions?wait=5m", `{"title": "deploy"}`, asRedBot) }()
	all.has("data.title=deploy")
	one := in.listen("/v1/sessions/s/events?after=now", asRed)

	in.moveTo("blue")
	in.do(fsm.Answer{Permission: "p2", Effect: fsm.Allow})
	(<-waited).is(404)
	one.has("type=labels_changed")
	one.has("code=not_found")
	all.has("type=labels_changed")
	for event := arriving.next(); event.field("type") != "permission_resolved"; event = arriving.next() {
		event.is(0, "session=s")
	}

	link := in.open("POST /v1/sessions/linked/link", "", asRedBot)
	link.has("epoch=1")
	all.has("session=linked")
	must(in.host.Session("linked").Do(t.Context(), fsm.Label{Labels: team("blue")}))
	for event := link.next(); event.field("code") != "not_found"; event = link.next() {
		event.is(0, "prompts=pass")
	}
}

func TestATeamsStreamCarriesWholeCommitsAndErasures(t *testing.T) {
	in := startRed(t, httpapi.Config{})
	s := in.listen("/v1/events?after=now", asRed)
	for id, name := range map[string]string{"theirs": "blue", "ours": "red"} {
		// A proxy's session gets its labels after its first event.
		must(in.host.Session(id).Do(t.Context(), fsm.Attach{ID: "link", Labels: team(name)}))
	}
	for version := range 3 {
		s.has("session=ours", fmt.Sprint("version=", version+1))
	}
	must(0, in.host.Session("theirs").Erase(t.Context()))
	must(0, in.host.Session("ours").Erase(t.Context()))
	s.has("session=ours", "type=session_erased")

	resumeAt := s.lastID
	for i := range 1001 {
		must(in.host.Session("busy").Do(t.Context(), fsm.Open{Report: fsm.Report{Model: fmt.Sprint(i)}}))
	}
	for s.lines.Scan() && !strings.HasPrefix(s.lines.Text(), "id: ") {
		continue
	}
	bookmark := strings.TrimPrefix(s.lines.Text(), "id: ")
	in.do(fsm.Ask{Title: "at last"})
	for _, id := range []string{resumeAt, bookmark} {
		serve(t, testkit.NewHost(t, in.host.Log()), httpapi.Config{Authenticate: teamTokens()}).
			listen("/v1/events", asRed, "Last-Event-ID: "+id).has("data.title=at last")
	}
}

func TestOnlyItsOwnTeamHearsOfADamagedSession(t *testing.T) {
	sound := startRed(t, httpapi.Config{})
	rotten := testkit.Rotten(sound.host.Log(), sound.do(fsm.Ask{Title: "rm"}).Position)
	in := serve(t, testkit.NewHost(t, rotten), httpapi.Config{Authenticate: teamTokens()})
	for _, route := range []string{"GET /v1/sessions", "GET /v1/pending", "GET /v1/pending?session=s", "GET /v1/audit"} {
		in.call(route, "", asRed).is(200, "damaged.0.session=s")
		in.call(route, "", asBlue).is(200, "damaged=")
	}
	in.listen("/v1/events", asBlue).has("code=corrupt", "detail=part of the log cannot be read; the server's log says which")

	unreadable := serve(t, testkit.NewHost(t, testkit.Unreadable(rotten, "s")), httpapi.Config{Authenticate: teamTokens()})
	for _, route := range []string{"GET /v1/sessions/s", "GET /v1/sessions/s/events", "POST " + p1 + "/allow"} {
		unreadable.call(route, "", asRed).is(500, "code=corrupt")
		unreadable.call(route, "", asBlue).is(404, "code=not_found")
	}
	unreadable.call("POST /v1/sessions", `{"id": "s"}`, asBlue).is(404)
}

func TestOnlyAnAdminGovernsBeyondItsOwnLabels(t *testing.T) {
	t.Parallel()
	in := startRed(t, httpapi.Config{})
	const asReviewer, asRedAdmin = "Authorization: Bearer reviewer", "Authorization: Bearer red-admin"
	for _, who := range []string{asRed, asReviewer} {
		in.call("PUT /v1/policy", `{"text": "{}"}`, who).refused(403, "forbidden", "admin access")
		for _, labels := range []string{`{}`, `{"team": "blue"}`, `{"env": "test"}`} {
			in.call("POST /v1/freezes", `{"labels": `+labels+`}`, who).is(403, "code=forbidden")
		}
		in.call("DELETE /v1/freezes", "", who).is(403)
	}
	s := in.listen("/v1/events?after=now", asRed)
	in.call("POST /v1/freezes", `{"labels": {"team": "blue"}}`, asRedAdmin).is(200, "items.0.labels.team=blue", "items.0.within=")
	in.call("POST /v1/freezes", `{"labels": {"team": "red"}}`, asRed).is(200, "items.0.within.team=red", "items.1=")
	s.has("type=frozen", "data.labels.team=red")
	in.call("DELETE /v1/freezes?label=team=blue", "", asBlue).refused(403, "forbidden", "red-admin made this freeze")
	in.call("DELETE /v1/freezes?label=team=red", "", asRed).is(200, "items=[]")
	in.call("GET /v1/sessions/"+fsm.NamespaceID+"/history", "", asRed).is(404)
}

func TestAnEmbeddersScopeWithAnEmptyValueReachesNothing(t *testing.T) {
	in := serve(t, startRed(t, httpapi.Config{}).host, httpapi.Config{Authenticate: func(r *http.Request) (httpapi.Identity, error) {
		return teamToken("someone", httpapi.AccessFull, r.Header.Get("Team")).Identity, nil
	}})
	in.call("GET /v1/sessions", "").refused(401, "unauthenticated", "needs a value")
	var me httpapi.Identity
	must(0, json.Unmarshal(in.call("GET /v1/me", "", "Team: red").is(200).body, &me))
	testkit.Same(t, me, teamToken("someone", httpapi.AccessFull, "red").Identity)
}

func TestAChangedTokenEndsWhatItHasOpen(t *testing.T) {
	var current atomic.Pointer[httpapi.Authenticator]
	current.Store(new(teamTokens()))
	in := startRed(t, httpapi.Config{Heartbeat: time.Hour, Authenticate: func(r *http.Request) (httpapi.Identity, error) { return (*current.Load())(r) }})
	moved, withdrawn, kept := in.listen("/v1/events?after=now", asRed), in.listen("/v1/events?after=now", asBlue), in.listen("/v1/events?after=now")
	waited := make(chan reply)
	go func() { waited <- in.call("POST /v1/sessions/s/permissions?wait=5m", `{"title": "deploy"}`, asRedBot) }()
	moved.has("data.title=deploy")

	current.Store(new(must(httpapi.Tokens(token("operator", httpapi.AccessRead), teamToken("red", httpapi.AccessFull, "green")))))
	in.handler.Reauthenticate()
	moved.has("code=forbidden")
	withdrawn.has("code=unauthenticated")
	in.do(fsm.Answer{Permission: "p2", Effect: fsm.Allow})
	(<-waited).is(401)
	kept.has("type=permission_requested")
	kept.has("type=permission_resolved")
}

func TestAWaitNeedsItsCredentialOnlyOnce(t *testing.T) {
	var used atomic.Bool
	in := serve(t, start(t, httpapi.Config{}).host, httpapi.Config{Authenticate: func(r *http.Request) (httpapi.Identity, error) {
		if used.Swap(true) {
			return httpapi.Identity{}, errors.New("it has been used")
		}
		return tokens()(r)
	}})
	in.call("GET "+p1+"?wait=1ms", "").is(200, "outcome=pending")
}
