package httpapi_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestEveryRouteAsksForItsAccess(t *testing.T) {
	in := start(t, httpapi.Config{Metrics: http.NotFoundHandler()})
	tooLittle := map[string][]string{"agent": {"auditor"}, "full": {"auditor", "worker"}, "admin": {"auditor", "worker", "reviewer"}}
	for route, access := range in.handler.Routes() {
		if access == "open" {
			if strings.Contains(route, "/v1") {
				t.Errorf("%s is open", route)
			}
			continue
		}
		route = strings.NewReplacer("{id}", "s", "{permission}", "p1").Replace(route)
		in.call(route, "", "Authorization: ").refused(401, "unauthenticated", "Bearer TOKEN")
		if r := in.call(route, "", "Authorization: Bearer operato").is(401); r.header.Get("WWW-Authenticate") == "" {
			t.Errorf("%s has no challenge", route)
		}
		for _, name := range tooLittle[access] {
			in.call(route, "", "Authorization: Bearer "+name).refused(403, "forbidden", name)
		}
	}
	in.call("GET /v1/me", "", "Authorization: bearer auditor").is(200, "actor.id=auditor", "access=read")
	in.call("GET "+p1, "", "Authorization: Bearer auditor").is(200, "outcome=pending")
}

func TestAgentAccessCannotChangeTheSessionOfAProxy(t *testing.T) {
	in := start(t, httpapi.Config{})
	epoch := in.do(fsm.Attach{ID: "link", How: fsm.OpenedNew, Report: fsm.Report{Mode: "plan"}}).State.Link.Epoch
	for _, step := range []fsm.Command{fsm.Ask{Title: "make"}, fsm.Detach{Epoch: epoch}, fsm.Close{}} {
		in.do(step)
		for route, access := range in.handler.Routes() {
			if access == "agent" && strings.Contains(route, "{id}") {
				route = strings.NewReplacer("{id}", "-", "{permission}", "p2", "{name}", "mode").Replace(route)
				body := map[string]string{"permissions": `{"title": "make"}`, "result": `{"wish": "w1"}`}[path.Base(route)]
				headers := []string{"Authorization: Bearer worker"}
				if strings.HasPrefix(route, "DELETE") || path.Base(route) == "result" {
					headers = append(headers, "Turnstile-Epoch: 1")
				}
				in.call(route+"?id=s", body, headers...).refused(403, "forbidden", "a proxy's")
			}
		}
	}
	in.call("GET /v1/sessions/s", "", "Authorization: Bearer worker").is(200, "mode=plan")
	in.call("POST /v1/sessions/s/open", "").is(200)
	in.call("POST /v1/sessions/new/open", "", "Authorization: Bearer worker").is(200)
}

func TestAnAgentCannotLoosenARememberedAnswer(t *testing.T) {
	start(t, httpapi.Config{}).call("POST /v1/sessions/s/permissions", `{"title": "t", "input": {"command": "ls"}, "volatile": ["command"]}`).
		refused(400, "invalid", "volatile")
}

func TestAnIdempotencyKeyBelongsToItsActor(t *testing.T) {
	in := start(t, httpapi.Config{})
	const key = "Idempotency-Key: k"
	in.call("POST /v1/sessions/s/permissions", `{"title": "t"}`, key, "Authorization: Bearer worker").is(201)
	in.call("POST "+p1+"/allow", "", key).is(200)
	in.call("POST "+p1+"/allow", "", key, "Authorization: Bearer reviewer").is(409, "resolution.actor.id=operator")
}

func TestAMalformedQueryIsNotPassedOver(t *testing.T) {
	in := start(t, httpapi.Config{})
	for _, route := range []string{"GET /v1/pending?session=a;b", "GET /v1/events?after=%zz", "POST /v1/sessions/-/open?id=100%"} {
		in.call(route, "").refused(400, "invalid", "percent-encode")
	}
}

func TestAnEmbedderDecidesWhoMayDoWhat(t *testing.T) {
	refuseAll := turnstile.WithAuthorizer(func(context.Context, turnstile.Call) error { return errors.New("not your session") })
	in := serve(t, testkit.NewHost(t, testkit.NewLog(t), refuseAll), httpapi.Config{Authenticate: func(r *http.Request) (httpapi.Identity, error) {
		return httpapi.Identity{Actor: fsm.Actor{Kind: "sso", ID: r.Header.Get("User")}, Access: httpapi.Access(r.Header.Get("Access"))}, nil
	}})
	in.call("GET /v1/me", "").refused(401, "unauthenticated", "no identity")
	in.call("GET /v1/me", "", "User: operator", "Access: root").is(200, "actor.kind=sso", "access=read")
	in.call("POST /v1/sessions", "", "User: operator", "Access: full").refused(403, "forbidden", "not your session")
}

func TestHostsAndOrigins(t *testing.T) {
	in := start(t, httpapi.Config{Hosts: []string{"ops.test"}, Origins: []string{"https://app.test"}})
	for _, header := range []string{"Host: localhost:1", "Host: [::1]:1", "Host: OPS.test:443", "Origin: " + in.url} {
		in.call("GET /v1/me", "", header).is(200)
	}
	in.call("GET /", "", "Host: other.test").refused(403, "foreign_host", "other.test")
	in.call("GET /v1/me", "", "Host: localhost.other.test").is(403)
	in.call("GET /readyz", "", "Host: other.test", "Authorization: ").is(200)
	for _, origin := range []string{"https://other.test", "null", "http://127.0.0.1:1", "http://app.test"} {
		in.call("POST "+p1+"/allow", "", "Origin: "+origin).refused(403, "foreign_origin", origin)
	}
	preflight := in.call("OPTIONS "+p1+"/allow", "", "Origin: https://app.test", "Authorization: ").is(204).header
	if preflight.Get("Access-Control-Allow-Origin") != "https://app.test" || preflight.Get("Access-Control-Allow-Methods") != "POST" {
		t.Errorf("the preflight has %v", preflight)
	}
	in.call("POST "+p1+"/allow", "", "Origin: https://app.test").is(200)
}

func TestABodyIsLimitedInSizeAndTime(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t))
	serve(t, host, httpapi.Config{MaxBodyBytes: 100}).call("POST /v1/sessions", newSession).refused(413, "too_large", "100 bytes")

	in := serve(t, host, httpapi.Config{Timeout: time.Second})
	conn := must(net.Dial("tcp", strings.TrimPrefix(in.url, "http://")))
	defer conn.Close()
	must(fmt.Fprint(conn, "POST /v1/sessions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer operator\r\nContent-Length: 9\r\n\r\n{"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusRequestTimeout {
		t.Errorf("a body that never ends got status %d", response.StatusCode)
	}
}

func TestAWaitOutlastsTheTimeout(t *testing.T) {
	in := serve(t, start(t, httpapi.Config{}).host, httpapi.Config{Timeout: time.Second})
	in.call("POST /v1/sessions/s/permissions?wait=1m", `{"title": "t", "timeout": "1200ms"}`).is(201, "outcome=expired")
}

func TestALostLogIsUnreadyButAlive(t *testing.T) {
	in := start(t, httpapi.Config{})
	must(0, in.host.Log().Close())
	in.call("GET /healthz", "").is(200)
	in.call("GET /readyz", "").refused(503, "unavailable", "cannot be reached")
	if r := in.call("POST "+p1+"/allow", "").is(503); r.header.Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
}

func TestAServerIsReadyOnlyOnceItCanList(t *testing.T) {
	t.Parallel()
	cable := &testkit.Cable{Log: start(t, httpapi.Config{}).host.Log()}
	cable.Cut.Store(true) // The log still says where it ends.
	in := serve(t, testkit.NewHost(t, cable), httpapi.Config{})
	in.call("GET /readyz", "").refused(503, "unavailable", "lists have not caught up")
	cable.Cut.Store(false)
	in.call("GET /v1/sessions", "").is(200)
	in.call("GET /v1/pending", "").is(200)
	in.call("GET /readyz", "").is(200)
}

func TestADamagedSessionLeavesAServerReady(t *testing.T) {
	rotten := testkit.Rotten(start(t, httpapi.Config{}).host.Log(), 2)
	serve(t, testkit.NewHost(t, rotten), httpapi.Config{}).call("GET /readyz", "").is(200)
}

func TestAnUnusableConfigurationIsRefused(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t))
	for _, config := range []httpapi.Config{
		{},
		{Authenticate: tokens(), Timeout: -1},
		{Authenticate: tokens(), Hosts: []string{"ops.test:80"}},
		{Authenticate: tokens(), Origins: []string{"https://app.test/"}},
	} {
		if _, err := httpapi.New(host, config); !errors.Is(err, httpapi.ErrConfig) {
			t.Errorf("%+v: %v", config, err)
		}
	}
	good := token("a", httpapi.AccessFull)
	for _, list := range [][]httpapi.Token{nil, {good, good}, {{Identity: good.Identity}}, {{Secret: "a"}}, {token("a", "")}, {token("a b", "full")}, {teamToken("a", "full", "")}} {
		if _, err := httpapi.Tokens(list...); !errors.Is(err, httpapi.ErrConfig) {
			t.Errorf("%+v: %v", list, err)
		}
	}
}

func TestTheConsoleIsServedUnderAPrefix(t *testing.T) {
	in := start(t, httpapi.Config{})
	get := func(path string) *httptest.ResponseRecorder {
		page, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
		request.Host = "localhost"
		http.StripPrefix("/a/b", in.handler).ServeHTTP(page, request)
		return page
	}
	if moved := get("/a/b"); moved.Header().Get("Location") != "./b/" {
		t.Errorf("without its slash the page gives %d %v", moved.Code, moved.Header())
	}
	page := get("/a/b/")
	links := regexp.MustCompile(`(?:src|href)="([^#"]+)"`).FindAllStringSubmatch(page.Body.String(), -1)
	if len(links) == 0 || !strings.Contains(page.Header().Get("Content-Security-Policy"), "default-src 'none'") {
		t.Fatalf("the page is %v %s", page.Header(), page.Body)
	}
	for _, link := range links {
		if file := get("/a/b/" + link[1]); file.Code != http.StatusOK || file.Header().Get("Content-Type") == "" {
			t.Errorf("%s gives %d %v", link[1], file.Code, file.Header())
		}
	}
	in.call("GET /console/..%2Fopenapi.json", "").is(404)
	serve(t, in.host, httpapi.Config{NoConsole: true}).call("GET /", "").is(404)
}

func TestASignInLinkWorksOnce(t *testing.T) {
	in := start(t, httpapi.Config{})
	ticket, _ := strings.CutPrefix(in.handler.SignInLink(in.url, "operator"), in.url+"/#ticket=")
	in.call("GET /v1/me", "", "Authorization: Bearer "+ticket).is(401)
	in.call("POST /console/sign-in", "").is(401)
	in.call("POST /console/sign-in", `{"ticket": "`+ticket+`"}`, "Authorization: ").is(200, "token=operator")
	in.call("POST /console/sign-in", `{"ticket": "`+ticket+`"}`).refused(401, "unauthenticated", "has been used")
}
