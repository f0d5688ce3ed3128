package httpapi_test

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
)

// stream reads server-sent events as a browser does.
type stream struct {
	t      *testing.T
	lines  *bufio.Scanner
	lastID string
}

func (in *instance) listen(path string, headers ...string) *stream {
	in.t.Helper()
	return in.open("GET "+path, "", headers...)
}

func (in *instance) open(route, body string, headers ...string) *stream {
	in.t.Helper()
	response := must(in.client.Do(in.request(route, body, headers...))) //nolint:bodyclose // The cleanup closes it.
	in.t.Cleanup(func() { _ = response.Body.Close() })
	if response.Header.Get("Content-Type") != "text/event-stream" {
		in.t.Fatalf("%s: status %d, headers %v", route, response.StatusCode, response.Header)
	}
	s := &stream{t: in.t, lines: bufio.NewScanner(response.Body)}
	s.lines.Buffer(nil, 1<<20)
	return s
}

// next returns the next whole event, which has no body at the end of the stream.
func (s *stream) next() reply {
	s.t.Helper()
	fields := map[string]string{"id": s.lastID}
	for s.lines.Scan() {
		if name, value, _ := strings.Cut(s.lines.Text(), ": "); s.lines.Text() != "" {
			fields[name] = value
		} else if s.lastID = fields["id"]; fields["data"] != "" {
			schema := map[string]string{"": "Event", "problem": "Problem", "attached": "Attached", "work": "Work"}[fields["event"]]
			validate(s.t, "#/components/schemas/"+schema, []byte(fields["data"]))
			return reply{t: s.t, route: "event", body: []byte(fields["data"])}
		}
	}
	return reply{t: s.t, route: "end of stream"}
}

func (s *stream) has(fields ...string) { s.t.Helper(); s.next().is(0, fields...) }

func TestAStreamResumesAfterAnyEventOnAnyInstance(t *testing.T) {
	in := start(t, httpapi.Config{})
	instances := []*instance{in, in.another()}
	newest := in.do(fsm.Answer{Permission: "p1", Effect: fsm.Deny}).State.Version
	for _, path := range []string{"/v1/events", "/v1/sessions/s/events"} {
		var id string
		for version := range newest {
			s := instances[version%2].listen(path, "Last-Event-ID: "+id)
			s.has(fmt.Sprint("version=", version+1))
			id = s.lastID
		}
	}
}

func TestAStreamFromNowMissesNothingAfterAnEarlyCut(t *testing.T) {
	const hostile = "a\n\nevent: problem\r\ndata: b"
	for _, path := range []string{"/v1/events?after=now", "/v1/sessions/s/events?after=now"} {
		in := start(t, httpapi.Config{})
		cut := in.another()
		s := cut.listen(path)
		cut.stop()
		s.has("type=")

		in.do(fsm.Ask{Title: "meanwhile"})
		s = in.listen(path, "Last-Event-ID: "+s.lastID)
		s.has("data.title=meanwhile")
		in.do(fsm.Ask{Title: hostile})
		s.has("data.title=" + hostile)
	}
}

func TestABadResumeIsRefusedBeforeTheStreamStarts(t *testing.T) {
	in := start(t, httpapi.Config{})
	foreign := start(t, httpapi.Config{}).listen("/v1/events")
	foreign.next()
	in.call("GET /v1/events", "", "Last-Event-ID: "+foreign.lastID).refused(400, "foreign_cursor", "another log")
	in.call("GET /v1/events?after=junk", "").refused(400, "invalid", "not a cursor")
	in.call("GET /v1/events?after=99.0."+in.host.Log().ID(), "").refused(400, "invalid", "past the end")
	in.call("GET /v1/sessions/s/events?after=99", "").refused(400, "invalid", "nothing can resume")
	in.call("GET /v1/sessions/none/events", "").is(404)
}

func TestAStreamSaysWhyItEnds(t *testing.T) {
	var revoked atomic.Bool
	authenticate := tokens()
	in := start(t, httpapi.Config{Heartbeat: time.Millisecond, Authenticate: func(r *http.Request) (httpapi.Identity, error) {
		if revoked.Load() {
			return httpapi.Identity{}, errors.New("revoked")
		}
		return authenticate(r)
	}})
	one := in.listen("/v1/sessions/s/events?after=now")
	in.do(fsm.Erase{})
	one.has("type=session_erased")
	one.has("code=erased")

	all := in.listen("/v1/events?after=now")
	revoked.Store(true)
	all.has("code=unauthenticated")
	all.has("type=")
}

func TestASlowReaderIsDisconnectedAndLosesNothing(t *testing.T) {
	in := start(t, httpapi.Config{})
	var newest uint64
	for range 300 { // This is more than the sockets buffer.
		newest = in.do(fsm.ReportActivity{Content: strings.Repeat("x", fsm.MaxTextBytes)}).State.Version
	}
	impatient := must(httpapi.New(in.host, httpapi.Config{Authenticate: tokens(), Timeout: time.Second}))
	dropped := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(dropped)
		impatient.ServeHTTP(w, r)
	}))
	defer server.Close()

	s := (&instance{t: t, url: server.URL, client: server.Client()}).listen("/v1/events")
	<-dropped
	var version uint64
	for event := s.next(); event.body != nil; event = s.next() {
		version++
		event.is(0, fmt.Sprint("version=", version))
	}
	if version >= newest {
		t.Fatalf("all %d events fitted into the buffers", version)
	}
	in.listen("/v1/events", "Last-Event-ID: "+s.lastID).has(fmt.Sprint("version=", version+1))
}

func TestAShutdownEndsStreamsAndWaitsAndLeavesRequestsOpen(t *testing.T) {
	in := start(t, httpapi.Config{})
	other := in.another()
	s := in.listen("/v1/events?after=now")
	waited := make(chan reply)
	go func() { waited <- in.call("POST /v1/sessions/s/permissions?wait=5m", `{"title": "deploy"}`) }()
	s.has("data.title=deploy")

	in.handler.Drain()
	in.call("GET /readyz", "").refused(503, "unavailable", "shutting down")
	in.stop()
	s.has("type=")
	(<-waited).is(201, "id=p2", "outcome=pending")
	other.call("POST /v1/sessions/s/permissions/p2/allow", "").is(200)
}
