package httpapi_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// column returns one field of each object in an array, with spaces between them.
func (r reply) column(array, name string) string {
	r.t.Helper()
	var items []json.RawMessage
	testkit.OK(r.t, json.Unmarshal([]byte(r.is(http.StatusOK).field(array)), &items))
	var fields []string
	for _, item := range items {
		fields = append(fields, reply{body: item}.field(name))
	}
	return strings.Join(fields, " ")
}

// fleet has four sessions, each with one pending request.
func fleet(t *testing.T) *instance {
	in := serve(t, testkit.NewHost(t, testkit.NewLog(t)), httpapi.Config{Authenticate: teamTokens()})
	for _, s := range []struct {
		id   string
		init fsm.Init
	}{
		{"a-Build", fsm.Init{Agent: "Claude", Cwd: "/srv/Shop", Labels: map[string]string{"team": "red", "env": "prod"}}},
		{"b", fsm.Init{Agent: "codex", Cwd: "/srv/Übung", Labels: team("redwood")}},
		{"c", fsm.Init{Agent: "claude", Cwd: "/tmp", Labels: map[string]string{"ateam": "red"}}},
		{"d", fsm.Init{Cwd: "/data/env=prod/x"}},
	} {
		must(in.host.Session(s.id).Do(t.Context(), s.init))
		must(in.host.Session(s.id).Do(t.Context(), fsm.Ask{Title: "make"}))
	}
	return in
}

func TestASearchFindsSessionsAndTheirRequestsByEveryWord(t *testing.T) {
	in := fleet(t)
	for words, want := range map[string]string{
		"": "a-Build b c d", " \t": "a-Build b c d", "BUILD": "a-Build", "shop": "a-Build", "üBUNG": "b", "claude": "a-Build c",
		"claude  /srv": "a-Build", "claude codex": "", "red": "a-Build b c", "eam": "a-Build b c", "build/srv": "",
		"team=red": "a-Build", "Team=RED env=prod": "a-Build", "team=re": "", "team=": "a-Build b", "=red": "a-Build c",
		"env=prod": "a-Build d", "\xff": "",
	} {
		query := "?search=" + url.QueryEscape(words)
		if got := in.call("GET /v1/sessions"+query, "").column("items", "id"); got != want {
			t.Errorf("%q finds the sessions %q, want %q", words, got, want)
		}
		if got := in.call("GET /v1/pending"+query, "").column("items", "session"); got != want {
			t.Errorf("%q finds the requests of %q, want %q", words, got, want)
		}
	}
	for _, list := range []string{"GET /v1/sessions", "GET /v1/pending"} {
		in.call(list+"?search=claude", "", asRed).is(http.StatusOK, "items.1=")
		in.call(list+"?search=codex", "", asRed).is(http.StatusOK, "items=[]")
		next := in.call(list+"?search=claude&limit=1", "").is(http.StatusOK, "items.1=").field("next")
		in.call(list+"?search=claude&limit=1&after="+next, "").is(http.StatusOK, "items.1=", "next=")
		in.call(list+"?search="+strings.Repeat("x", 1025), "").refused(http.StatusBadRequest, "invalid", "1024")
		in.call(list+"?search="+strings.Repeat("x+", 17), "").refused(http.StatusBadRequest, "invalid", "16")
	}
}

func TestAListedSessionHasItsNewestDirectory(t *testing.T) {
	in := fleet(t)
	in.call("GET /v1/sessions", "").is(http.StatusOK, "items.0.cwd=/srv/Shop")
	in.call("POST /v1/sessions/b/open", `{"cwd": "/moved"}`).is(http.StatusOK)
	in.call("POST /v1/sessions/c/open", "").is(http.StatusOK)
	must(in.host.Session("d").Do(t.Context(), fsm.Attach{ID: "link", Cwd: "/linked"}))
	must(0, in.host.Session("a-Build").Erase(t.Context()))
	in.call("GET /v1/sessions?search=shop", "").is(http.StatusOK, "items=[]")
	must(in.host.Rebuild(t.Context()))
	for _, in := range []*instance{in, in.another()} {
		testkit.Same(t, in.call("GET /v1/sessions", "").column("items", "cwd"), "/moved /tmp /linked")
	}
}

func TestPendingRequestsAreSelectedByKindWhateverTheirSize(t *testing.T) {
	in := start(t, httpapi.Config{})
	large := must(json.Marshal(strings.Repeat("x", 20<<10)))
	in.do(fsm.Ask{Title: "small", Kind: fsm.KindEdit})
	in.do(fsm.Ask{Title: "run", Kind: fsm.KindExecute, Input: large})
	in.do(fsm.Ask{Title: "large", Kind: fsm.KindEdit, Input: large})
	must(in.host.Rebuild(t.Context()))
	for _, in := range []*instance{in, in.another()} {
		testkit.Same(t, in.call("GET /v1/pending?kind=edit", "").column("items", "title"), "small large")
		in.call("GET /v1/pending?kind=execute&session=s&limit=1", "").is(http.StatusOK, "items.0.title=run", "next=")
		in.call("GET /v1/pending?kind=unheard", "").is(http.StatusOK, "items=[]")
	}
}
