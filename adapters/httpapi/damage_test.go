package httpapi_test

import (
	"net/http"
	"testing"

	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestListsLeaveOutADamagedSessionAndNameIt(t *testing.T) {
	sound := start(t, httpapi.Config{})
	sound.call("POST /v1/sessions", `{"id": "bad"}`).is(http.StatusCreated)
	asked := must(sound.host.Session("bad").Do(t.Context(), fsm.Ask{Title: "rm"}))
	sound.call("POST /v1/sessions", `{"id": "t"}`).is(http.StatusCreated)
	sound.call("GET /v1/sessions", "").is(http.StatusOK, "items.0.id=bad", "damaged=")

	in := serve(t, testkit.NewHost(t, testkit.Rotten(sound.host.Log(), asked.Position)), httpapi.Config{})
	const named = `damaged=[{"session":"bad","position":4,"cause":"rot"}]`
	in.call("GET /v1/sessions", "").is(http.StatusOK, "items.0.id=s", "items.1.id=t", "items.2=", named)
	in.call("GET /v1/pending", "").is(http.StatusOK, "items.0.session=s", "items.1=", named)
	in.call("GET /v1/pending?session=bad", "").is(http.StatusOK, "items=[]", named)
	in.call("GET /v1/pending?session=s", "").is(http.StatusOK, "items.0.session=s", "damaged=")
	in.call("GET /v1/sessions?phase=odd", "").is(http.StatusBadRequest)

	must(0, in.host.Session("bad").Erase(t.Context()))
	in.call("GET /v1/sessions", "").is(http.StatusOK, "items.0.id=s", "damaged=")
}
