package httpapi_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

// The API and the console under a prefix of an existing server.
func Example() {
	log := memlog.New()
	defer log.Close()
	host := must(turnstile.New(log))
	defer host.Close()

	operator := httpapi.Identity{Actor: fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}, Access: httpapi.AccessFull}
	handler := must(httpapi.New(host, httpapi.Config{
		Authenticate: must(httpapi.Tokens(httpapi.Token{Secret: "a-long-random-secret", Identity: operator})),
	}))
	mux := http.NewServeMux()
	mux.Handle("/turnstile/", http.StripPrefix("/turnstile", handler))
	server := httptest.NewServer(mux)
	defer server.Close()

	post := func(path, body string) {
		request := must(http.NewRequest(http.MethodPost, server.URL+"/turnstile/v1"+path, strings.NewReader(body)))
		request.Header.Set("Authorization", "Bearer a-long-random-secret")
		response, err := server.Client().Do(request)
		if err != nil {
			panic(err)
		}
		defer response.Body.Close()
		fmt.Println(path, response.Status)
	}
	post("/sessions", `{"id": "sess_1", "mode": "plan"}`)
	post("/sessions/sess_1/permissions", `{"title": "Run the tests"}`)
	post("/sessions/sess_1/permissions/p1/allow", "")
	post("/sessions/sess_1/permissions/p1/deny", "")
	// Output:
	// /sessions 201 Created
	// /sessions/sess_1/permissions 201 Created
	// /sessions/sess_1/permissions/p1/allow 200 OK
	// /sessions/sess_1/permissions/p1/deny 409 Conflict
}
