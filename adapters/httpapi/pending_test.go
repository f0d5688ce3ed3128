package httpapi_test

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const detailed = "GET /v1/pending?detail=true"

func TestDetailHasTheSessionOfEachRequestAndTheTotalOfAllPages(t *testing.T) {
	in := fleet(t)
	in.call("GET /v1/pending", "").is(http.StatusOK, "total=", "items.0.cwd=", "items.0.refusals=")
	in.call("GET /v1/pending?detail=false", "").is(http.StatusOK, "total=")
	next := in.call(detailed+"&limit=1", "").
		is(http.StatusOK, "total=4", "items.0.agent=Claude", "items.0.cwd=/srv/Shop", "items.0.labels.env=prod", "items.0.refusals=[]", "items.1=").field("next")
	in.call(detailed+"&after="+next, "").is(http.StatusOK, "total=4", "items.0.session=b", "items.2.session=d")
	in.call(detailed+"&search=claude", "").is(http.StatusOK, "total=2")
	in.call(detailed+"&kind=edit", "").is(http.StatusOK, "total=0", "items=[]")
	in.call(detailed, "", asRed).is(http.StatusOK, "total=1", "items.1=")
	in.call(detailed+"&session=b", "", asRed).is(http.StatusOK, "total=0", "items=[]")
	in.call("GET /v1/pending?detail=yes", "").refused(http.StatusBadRequest, "invalid", "true or false")
	in.call(detailed+"&after=!", "").refused(http.StatusBadRequest, "invalid", "token")

	for i := range 300 {
		must(in.host.Session([]string{"b", "b", "c"}[i%3]).Do(t.Context(), fsm.Ask{Title: "more"}))
	}
	in.call(detailed+"&limit=1", "").is(http.StatusOK, "total=304")
	in.call(detailed+"&limit=1&session=b", "").is(http.StatusOK, "total=201")
}

// refuses checks the options of a request that are listed as refused, and that to choose
// each gets the problem that is listed.
func (in *instance) refuses(permission, caller string, codes map[string]string) {
	in.t.Helper()
	record := in.call("GET /v1/sessions/s/permissions/"+permission+"/record", "", caller).is(http.StatusOK)
	listed := in.call(detailed+"&session=s", "", caller).field(fmt.Sprintf("items.%c", permission[1]-1))
	testkit.Same(in.t, record.field("request"), listed)
	found := map[string]string{}
	for i := 0; record.field(fmt.Sprint("request.refusals.", i)) != ""; i++ {
		refusal := reply{body: []byte(record.field(fmt.Sprint("request.refusals.", i)))}
		option, effect := refusal.field("option"), "allow"
		if option == "" || option == "deny" {
			effect = "deny"
		}
		found[option] = refusal.field("code")
		problem := in.call("POST /v1/sessions/s/permissions/"+permission+"/"+effect, fmt.Sprintf(`{"option": %q}`, option), caller)
		testkit.Same(in.t, problem.field("code")+": "+problem.field("cause"), refusal.field("code")+": "+refusal.field("cause"))
	}
	testkit.Same(in.t, found, codes)
}

func TestRefusalsAreThoseThatTheCallersAnswerWouldGet(t *testing.T) {
	const asOperator = "Authorization: Bearer operator"
	in := governed(t)
	in.call("PUT /v1/policy", policyFile(rules+`  - {name: drop, effect: ask, commands: [dropdb], approvers: ["user:lead"]}`)).is(http.StatusOK)
	in.do(fsm.Ask{Title: "leave the plan", Options: []fsm.Option{
		{ID: "ask", Kind: fsm.AllowOnce}, {ID: "yolo", Kind: fsm.AllowAlways}, {ID: "odd", Kind: "maybe"},
	}})
	in.call("POST /v1/sessions/s/permissions", toRun("deploy")).is(http.StatusCreated)
	in.call("POST /v1/sessions/s/permissions", toRun("dropdb")).is(http.StatusCreated)
	version := in.call("GET /v1/sessions/s", "").field("version")

	in.refuses("p1", asOperator, map[string]string{})
	in.refuses("p1", asAuditor, map[string]string{"allow": "forbidden", "deny": "forbidden", "": "forbidden"})
	in.refuses("p2", asOperator, map[string]string{"yolo": "above_ceiling", "odd": "not_offered"})
	in.refuses("p3", asOperator, map[string]string{"allow": "not_approver"})
	in.refuses("p3", asReviewer, map[string]string{})
	in.refuses("p4", asReviewer, map[string]string{"allow": "not_approver", "deny": "not_approver", "": "not_approver"})
	in.call("GET /v1/sessions/s", "").is(http.StatusOK, "version="+version)

	in.call("POST /v1/freezes", `{"labels": {"team": "a"}}`).is(http.StatusOK)
	in.refuses("p1", asOperator, map[string]string{"allow": "frozen"})
	damaged := serve(t, testkit.NewHost(t, testkit.Unreadable(in.host.Log(), fsm.NamespaceID)), httpapi.Config{})
	damaged.refuses("p1", asOperator, map[string]string{"allow": "frozen"})
}

func TestDetailLeavesADamagedSessionOutOfTheTotal(t *testing.T) {
	sound := fleet(t)
	asked := must(sound.host.Session("b").Do(t.Context(), fsm.Ask{Title: "rm"}))
	for _, log := range []eventlog.Log{testkit.Rotten(sound.host.Log(), asked.Position), testkit.Unreadable(sound.host.Log(), "b")} {
		in := serve(t, testkit.NewHost(t, log), httpapi.Config{Authenticate: teamTokens()})
		page := in.call(detailed, "").is(http.StatusOK, "total=3", "damaged.0.session=b", "damaged.0.cause=rot", "damaged.1=")
		testkit.Same(t, page.column("items", "session"), "a-Build c d")
		in.call(detailed, "", asRed).is(http.StatusOK, "total=1", "damaged=")
	}
}

// overtaken is a log on which something happens just before the first read of a session.
type overtaken struct {
	eventlog.Log
	session string
	happen  func()
	once    sync.Once
	reads   atomic.Int64
}

func (l *overtaken) Read(ctx context.Context, session string, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	if session == l.session {
		l.reads.Add(1)
		l.once.Do(l.happen)
	}
	return l.Log.Read(ctx, session, after)
}

func TestDetailLeavesOutWhatHasGoneSinceItWasListed(t *testing.T) {
	for name, test := range map[string]struct {
		command fsm.Command
		left    string
	}{
		"nothing":    {fsm.Enforce{}, "p1 p2"},
		"an answer":  {fsm.Answer{Permission: "p1", Effect: fsm.Deny}, "p2"},
		"an erasure": {fsm.Erase{}, ""},
		"a move":     {fsm.Label{Labels: team("blue")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			writer := startRed(t, httpapi.Config{})
			writer.do(fsm.Ask{Title: "more"})
			log := &overtaken{Log: writer.host.Log(), session: "s", happen: func() { writer.do(test.command) }}
			in := serve(t, testkit.NewHost(t, log, turnstile.WithoutSweep()), httpapi.Config{Authenticate: teamTokens()})
			testkit.Same(t, in.call(detailed, "", asRed).is(http.StatusOK, "damaged=").column("items", "id"), test.left)
			testkit.Same(t, log.reads.Load(), 1)
		})
	}
}

func TestASessionNamesTheValuesThatItsCeilingForbids(t *testing.T) {
	in := start(t, httpapi.Config{})
	in.do(fsm.Report{Catalogs: []fsm.Catalog{
		{Setting: "approve", Permissions: true, Choices: []fsm.Choice{{ID: "off"}, {ID: "edits", Level: fsm.LevelAutoEdit}, {ID: "unrated"}}},
		{Setting: "colour", Choices: []fsm.Choice{{ID: "yolo"}}},
	}})
	beyond := func() string { return in.call("GET /v1/sessions/s", "").column("beyondCeiling", "value") }
	testkit.Same(t, beyond(), "yolo unrated")
	in.call("GET /v1/sessions/s", "").is(http.StatusOK, "beyondCeiling.0.setting=mode", "beyondCeiling.1.setting=approve")
	in.call("POST /v1/sessions", `{"modes": [{"id": "yolo"}]}`).is(http.StatusCreated, "beyondCeiling=")
	in.call("PUT /v1/policy", policyFile("ceiling: ask")).is(http.StatusOK)
	testkit.Same(t, beyond(), "yolo edits unrated")
}

func TestAProblemsCauseLeavesOutWhatWasBeingDone(t *testing.T) {
	in := start(t, httpapi.Config{})
	in.call("PUT /v1/sessions/s/settings/mode", `{"value": "yolo"}`).
		is(http.StatusUnprocessableEntity, `cause=mode "yolo" (level yolo) is above the ceiling autoEdit`)
	in.call("GET /v1/sessions/a:%20b", "").is(http.StatusNotFound, "cause=no such session")
	in.call("GET /v1/sessions/s?at=99", "").is(http.StatusNotFound, "cause=version 99 not found")
	for _, route := range []string{"GET /v1/nothing", "GET /v1/sessions?limit=0", "GET /v1/sessions?phase=odd", "GET /v1/policy"} {
		problem := in.call(route, "")
		testkit.Same(t, problem.field("cause"), problem.field("detail"))
	}
}

func TestARequestIsShownAndJudgedInItsDirectory(t *testing.T) {
	in := start(t, httpapi.Config{})
	must(in.host.ApplyPolicy(t.Context(), []byte("rules: [{name: keys, effect: deny, paths: ['keys/*']}]")))
	must(in.host.Session("d").Do(t.Context(), fsm.Init{Cwd: "/srv"}))
	ask := func(dir string) reply {
		return in.call("POST /v1/sessions/d/permissions", `{"title":"Read","kind":"execute","input":{"command":"cat a"},"dir":"`+dir+`"}`)
	}
	ask("/srv/docs").is(http.StatusCreated)
	ask("/srv/keys").is(http.StatusCreated)
	testkit.Same(t, in.call("GET /v1/pending?session=d", "").column("items", "dir"), "/srv/docs")
}
