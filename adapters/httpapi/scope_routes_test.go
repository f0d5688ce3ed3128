package httpapi_test

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// attempt is a well-formed use of a route, aimed at the session "hidden" of the team blue.
// A route that needs no body and no header needs no entry.
type attempt struct {
	body, query, header string
	// creates marks a route that would make the session if its id were free.
	creates bool
}

func attempts() map[string]attempt {
	const session = "/v1/sessions/{id}"
	return map[string]attempt{
		"POST /v1/sessions":                           {body: `{"id": "hidden"}`, creates: true},
		"POST " + session + "/open":                   {creates: true},
		"POST " + session + "/link":                   {creates: true},
		"POST " + session + "/hook":                   {body: `{"step": "gate", "call": {"key": "k", "title": "more"}}`, creates: true},
		"DELETE " + session + "/link":                 {header: "Turnstile-Epoch: 1"},
		"POST " + session + "/settings/{name}/result": {body: `{"wish": "w1"}`, header: "Turnstile-Epoch: 1"},
		"PUT " + session + "/settings/{name}":         {body: `{"value": "small"}`, query: "wait=1ms"},
		"PATCH " + session + "/labels":                {body: `{"labels": {"team": "red"}}`},
		"POST " + session + "/permissions":            {body: `{"title": "more"}`},
		"POST " + session + "/calls":                  {body: `{"title": "more"}`},
		"PUT /v1/policy":                              {body: `{"text": "ceiling: plan"}`},
		"POST /v1/policy/replay":                      {body: `{"text": "rules: [{name: all, effect: deny, kinds: [execute]}]"}`},
		"POST /v1/policy/explain":                     {body: `{"command": "make"}`},
		"POST /v1/freezes":                            {body: `{"labels": {"team": "blue"}}`},
		"DELETE /v1/freezes":                          {query: "label=team=blue"},
	}
}

// world has the session "own" of the team red, and may have "hidden" beside it.
func world(t *testing.T, withHidden bool) *instance {
	totals := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hidden_total ", withHidden) })
	host := testkit.NewHost(t, testkit.NewLog(t), turnstile.WithActor(fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}))
	in := serve(t, host, httpapi.Config{Authenticate: teamTokens(), Metrics: totals})
	for id, team := range map[string]string{"own": "red", "hidden": "blue"} {
		if id == "hidden" && !withHidden {
			continue
		}
		for _, command := range []fsm.Command{
			fsm.Init{Agent: id, Cwd: "/" + id, Model: id, Labels: map[string]string{"team": team}},
			fsm.Ask{Title: id + " first", Kind: fsm.KindExecute}, fsm.Ask{Title: id + " second", Kind: fsm.KindExecute},
			fsm.Answer{Permission: "p2", Effect: fsm.Allow, Remember: true},
		} {
			must(in.host.Session(id).Do(t.Context(), command))
		}
	}
	return in
}

// varying matches what differs between two runs: times, ages, and places in a log.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|(?m)^id: .*|(?m)age_seconds \S+$`)

// sees returns a route's status, and all that its response tells. Of a stream it reads the
// history, up to an event that it causes.
func (in *instance) sees(token, route, query string, a attempt) (int, string) {
	path := strings.NewReplacer("{id}", "hidden", "{permission}", "p1", "{grant}", "g1", "{name}", "model").Replace(route)
	headers := slices.DeleteFunc([]string{"Authorization: Bearer " + token, a.header}, func(h string) bool { return h == "" })
	response := must(in.client.Do(in.request(path+"?"+a.query+query, a.body, headers...))) //nolint:bodyclose // It is closed below.
	defer response.Body.Close()
	told := fmt.Sprintln(response.StatusCode, response.Header.Get("ETag"), response.Header.Get("Location"))
	switch {
	case response.Header.Get("Content-Type") != "text/event-stream":
		told += string(must(io.ReadAll(response.Body)))
	case !strings.Contains(route, "{id}"):
		last := fmt.Sprintf("end %d", must(in.host.Session("own").State(in.t.Context())).Version)
		must(in.host.Session("own").Do(in.t.Context(), fsm.ReportActivity{Content: last}))
		for lines := bufio.NewScanner(response.Body); !strings.Contains(told, last) && lines.Scan(); {
			told += lines.Text() + "\n"
		}
	}
	return response.StatusCode, varying.ReplaceAllString(told, "…")
}

// The routes come from the OpenAPI file, so a new one is tried as soon as it is described.
func TestEveryRouteAnswersAnotherTeamAsIfTheSessionDidNotExist(t *testing.T) {
	t.Parallel()
	with, without := world(t, true), world(t, false)
	must(with.host.Freeze(t.Context(), fsm.Freeze{Labels: map[string]string{"team": "blue"}, Reason: "hidden"}))
	before := must(with.host.Session("hidden").State(t.Context()))
	for route := range attempts() {
		if _, listed := spec().operations[route]; !listed {
			t.Errorf("the file has no route %s", route)
		}
	}
	for _, route := range slices.Sorted(maps.Keys(spec().operations)) {
		a, ofSession := attempts()[route], strings.Contains(route, "{id}")
		queries := []string{""}
		if strings.HasPrefix(route, "GET") {
			queries = append(queries, "&session=hidden", "&label=team=blue", "&label=team=", "&limit=1", "&format=csv", "&at=1", "&wait=1ms",
				"&search=hidden", "&detail=true", "&detail=true&session=hidden", "&order=newest")
		}
		for _, query := range queries {
			status, told := with.sees("red", route, query, a)
			if status == http.StatusBadRequest && query == "" {
				t.Errorf("%s needs a well-formed attempt: %s", route, told)
			}
			if (ofSession || a.creates) && status != http.StatusNotFound {
				t.Errorf("%s%s is not 404: %s", route, query, told)
			}
			if strings.Contains(strings.ReplaceAll(told, `\"hidden\"`, ""), "hidden") {
				t.Errorf("%s%s tells of the session: %s", route, query, told)
			}
			if a.creates {
				continue
			}
			if _, want := without.sees("red", route, query, a); told != want {
				t.Errorf("%s%s gives\n%s\nbut without the session\n%s", route, query, told, want)
			}
		}
		if ofSession {
			if status, told := world(t, true).sees("blue", route, "", a); status == http.StatusNotFound {
				t.Errorf("%s does not reach the session for its own team either: %s", route, told)
			}
		}
	}
	if after := must(with.host.Session("hidden").State(t.Context())); after.Version != before.Version {
		t.Errorf("the session has moved from version %d to %d", before.Version, after.Version)
	}
	with.call("GET /v1/freezes", "", asBlue).is(http.StatusOK, "items.0.reason=hidden", "items.1=")
}
