package browser

import (
	"testing"
	"time"

	"github.com/turnstile/turnstile/eventlog"
)

func TestTheListsNameADamagedSessionUntilItIsErased(t *testing.T) {
	s := newSite(t)
	bad := s.session("bad")
	asked := do(t, bad, command("Delete it all"))
	_, err := s.agents.Log().Append(t.Context(), eventlog.Commit{
		Format: 1, MinWriter: 1, ID: "garbled", Session: "bad", Version: asked.State.Version + 1,
		Time: time.Now(), Actor: eventlog.Actor{Kind: "host", ID: "other"},
		Records: []eventlog.Record{{Type: "mode_changed", Data: []byte(`{"mode":7}`)}},
	}, asked.Position)
	check(t, err)
	sound := s.session("sound")

	b := s.signedIn("operator")
	b.sees(".damaged", "history is damaged: bad.")
	b.lacks(".empty")
	do(t, sound, command("Run the tests"))
	b.sees(".request", "Run the tests")

	b.click("#to-sessions")
	b.sees(".sessions", "sound")
	b.sees(".damaged", "history is damaged: bad.")
	check(t, bad.Erase(t.Context()))
	b.lacks(".damaged")
}
