package httpapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// direct sends a request to a handler without a network, so that a test can run in virtual time.
func direct(ctx context.Context, handler http.Handler, token, route, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(route, " ")
	response, request := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	handler.ServeHTTP(response, request)
	return response
}

func TestABodyIsRefusedByItsNumberOfItems(t *testing.T) {
	in := start(t, httpapi.Config{})
	many := func(item string) string { return strings.Repeat(item+",", 60_000) + item }
	for _, c := range [][2]string{
		{"POST /v1/sessions/s/permissions", `{"title": "t", "options": [` + many("{}") + `]}`},
		{"POST /v1/sessions/s/permissions", `{"title": "\"input\":", "input": {"a": [1]}, "content": 1, "paths": [` + many(`""`) + `]}`},
		{"POST /v1/sessions/s/report", `{"catalogs": [{"choices": [` + many("null") + `]}]}`},
		{"POST /v1/sessions", `{"labels": {` + many(`"a\\": ""`) + `}}`},
	} {
		in.call(c[0], c[1]).refused(413, "too_large", "50000 items")
	}
	in.call("POST /v1/sessions/s/permissions", `{"title": "`+many("[")+`", "input": {"rows": [`+many("{}")+`]}, "content": [`+many("0")+`]}`).
		is(201, "request.input.truncated=true")
	in.call("POST /console/sign-in", `{"ticket": "`+many("x")+`"}`, "Authorization: ").refused(413, "too_large", "65536 bytes")
}

func TestACallToExplainIsBoundedByItsWholePaths(t *testing.T) {
	in := start(t, httpapi.Config{})
	explain := func(cwd, path string, paths int) reply {
		body := must(json.Marshal(map[string]any{"kind": "edit", "cwd": cwd, "paths": slices.Repeat([]string{path}, paths)}))
		return in.call("POST /v1/policy/explain", string(body))
	}
	deep := strings.Repeat("/a", 2000)
	explain("/repo", "src/main.go", 1000).is(200)
	explain("/repo", deep, 100).refused(413, "too_large", "paths")
	explain(deep, "a", 100).refused(413, "too_large", "paths")
	explain(deep+deep, "a", 1).refused(413, "too_large", "cwd")
}

func TestDenseInputsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var deciding atomic.Int64
		proceed := make(chan struct{})
		host := testkit.NewHost(t, testkit.NewLog(t), turnstile.WithAuthorizer(func(context.Context, turnstile.Call) error {
			deciding.Add(1)
			<-proceed
			return nil
		}))
		handler := must(httpapi.New(host, httpapi.Config{Authenticate: tokens()}))
		var sending sync.WaitGroup
		for _, items := range []int{60_000, 60_000, 60_000, 1} {
			body := `{"title": "t", "input": [0` + strings.Repeat(",0", items) + `]}`
			sending.Go(func() { direct(t.Context(), handler, "worker", "POST /v1/sessions/s/permissions", body) })
		}
		synctest.Wait()
		atOnce := deciding.Load()
		close(proceed)
		sending.Wait()
		testkit.Same(t, [2]int64{atOnce, deciding.Load()}, [2]int64{2, 4})
	})
}

func TestEachTokenHasARateOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The same name in two teams is two callers.
		red, blue := teamToken("bot", httpapi.AccessRead, "red"), teamToken("bot", httpapi.AccessRead, "blue")
		red.Secret = "red"
		handler := must(httpapi.New(testkit.NewHost(t, testkit.NewLog(t)), httpapi.Config{Rate: 3, Authenticate: must(httpapi.Tokens(red, blue))}))
		for range 2 {
			for _, want := range []int{200, 200, 200, 429} {
				testkit.Same(t, direct(t.Context(), handler, "red", "GET /v1/me", "").Code, want)
			}
			testkit.Same(t, direct(t.Context(), handler, "red", "GET /v1/me", "").Header().Get("Retry-After"), "1")
			testkit.Same(t, direct(t.Context(), handler, "bot", "GET /v1/me", "").Code, 200)
			testkit.Same(t, direct(t.Context(), handler, "red", "GET /healthz", "").Code, 200)
			time.Sleep(time.Second)
		}
	})
}

func TestStreamsAndWaitsAreBoundedAndShared(t *testing.T) {
	in := start(t, httpapi.Config{MaxStreams: 2})
	first := in.listen("/v1/sessions/s/events?after=now")
	before := must(in.host.Log().Head(t.Context()))
	for route, body := range map[string]string{
		"GET /v1/events": "", "GET /v1/sessions/s/events": "", "GET /v1/audit": "", "POST /v1/policy/replay": `{"text": "{}"}`,
		"GET " + p1 + "?wait=1s": "", "POST /v1/sessions/s/link": "",
		"POST /v1/sessions/s/permissions?wait=1s": `{"title": "t"}`, "PUT /v1/sessions/s/settings/model?wait=1s": `{"value": "a"}`,
	} {
		refused := in.call(route, body)
		refused.refused(429, "too_many_streams", "operator has 1 streams")
		testkit.Same(t, refused.header.Get("Retry-After"), "1")
	}
	testkit.Same(t, must(in.host.Log().Head(t.Context())), before)
	in.call("GET "+p1, "").is(200)
	in.listen("/v1/events", asAuditor)
	in.call("GET /v1/events", "", asWorker).refused(429, "too_many_streams", "no room")

	in.do(fsm.Erase{})
	for first.next().body != nil {
		continue
	}
	in.listen("/v1/events", asWorker)
}

// unreachable is a log that also cannot say where it ends while its cable is cut.
type unreachable struct {
	*testkit.Cable
}

func (l *unreachable) Head(ctx context.Context) (eventlog.Position, error) {
	if l.Cut.Load() {
		return 0, eventlog.ErrUnavailable
	}
	return l.Cable.Head(ctx)
}

func TestAStreamOpensDuringAnOutageAndWaits(t *testing.T) {
	sound := startRed(t, httpapi.Config{})
	earlier := sound.listen("/v1/events")
	earlier.has("version=1")
	log := &unreachable{Cable: &testkit.Cable{Log: sound.host.Log()}}
	log.Cut.Store(true)
	in := serve(t, testkit.NewHost(t, log), httpapi.Config{Authenticate: teamTokens()})
	resumed := []*stream{
		in.listen("/v1/events", "Last-Event-ID: "+earlier.lastID), in.listen("/v1/events", asRed, "Last-Event-ID: "+earlier.lastID),
		in.listen("/v1/sessions/s/events", asRed, "Last-Event-ID: 1"),
	}
	missing, foreign, fromNow := in.listen("/v1/sessions/none/events"), in.listen("/v1/sessions/s/events", asBlue), in.listen("/v1/events?after=now")
	in.call("GET /v1/events?after=junk", "").is(400)

	log.Cut.Store(false)
	for _, s := range resumed {
		s.has("version=2")
	}
	missing.has("code=not_found")
	foreign.has("code=not_found")
	for fromNow.lines.Scan() && !strings.HasPrefix(fromNow.lines.Text(), "id: ") {
		continue
	}
	sound.do(fsm.Ask{Title: "later"})
	fromNow.has("data.title=later")
}

func TestIfMatchTakesAListOrAStar(t *testing.T) {
	in := start(t, httpapi.Config{})
	tag := in.call("GET /v1/sessions/s", "").header.Get("ETag")
	version := strings.Trim(tag, `"`)
	for header, want := range map[string]int{
		`"1", ` + tag: 200, tag + `,, "other"`: 200, `W/"1", ` + tag: 200, "*": 200, version: 200,
		`"1", "2"`: 412, "W/" + tag: 412, `"a,` + version + `,b"`: 412, `"*"`: 412, ",": 412,
	} {
		if got := in.call("PATCH /v1/sessions/s/labels", `{"labels": {}}`, "If-Match: "+header); got.status != want {
			t.Errorf("If-Match: %s gives %d", header, got.status)
		}
	}
	in.call("POST /v1/sessions/new/open", "", "If-Match: *").refused(412, "version_mismatch", "does not exist")
	in.call("PUT /v1/policy", `{"text": "{}"}`, "If-Match: *").refused(412, "version_mismatch", "no policy")
	in.call("POST /v1/sessions/new/close", "", `If-Match: "other"`).is(404)
}

func TestRefusalsAreLoggedWithoutSecretsAndWithinABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged bytes.Buffer
		handler := must(httpapi.New(testkit.NewHost(t, testkit.NewLog(t)), httpapi.Config{
			Logger: slog.New(slog.NewTextHandler(&logged, nil)), Authenticate: tokens(),
		}))
		lineOf := func(token, route, body string, texts ...string) {
			t.Helper()
			direct(t.Context(), handler, token, route, body)
			line := string(must(io.ReadAll(&logged)))
			for _, text := range texts {
				if !strings.Contains(line, text) || strings.Contains(line, "secret") {
					t.Errorf("%s: want %q and no secret in %q", route, text, line)
				}
			}
		}
		lineOf("secret", "GET /v1/sessions/secret?token=secret", "", `WARN msg="a token was refused"`, `route="GET /v1/sessions/{id}"`, "client=")
		lineOf("auditor", "POST "+p1+"/allow", "", "WARN", "code=forbidden", "actor=user:auditor", "session=s")
		lineOf("operator", "POST /v1/sessions/s/permissions", `{"secret": 1}`, `INFO msg="a command was refused"`, "code=invalid")

		for range 1000 {
			direct(t.Context(), handler, "secret", "GET /v1/me", "")
		}
		testkit.Same(t, bytes.Count(must(io.ReadAll(&logged)), []byte("\n")), 199)
		lineOf("auditor", "POST "+p1+"/allow", "", "code=forbidden")
		time.Sleep(time.Second)
		lineOf("secret", "GET /v1/me", "", "skipped=801")
	})
}
