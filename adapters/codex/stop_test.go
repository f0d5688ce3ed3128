package codex_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/adapters/codex"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const accepted = `{"id":"go","result":{"turn":{"id":"turn1"}}}`

func TestAShutdownEndsTheTurnAndItsDialog(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(accepted)
		r.relay(asks("1", "make"))
		r.shutDown()
		r.agent.hears(decide("1", "cancel"))
		r.client.hears("serverRequest/resolved", `"requestId":1`)
		r.client.hears("turn/completed", `"status":"failed"`, "shut down")
		r.client.hearsNothing()
		w.audits("abandoned/detach")
	})
}

func TestAShutdownEndsAPromptWhoseTurnHasNotStarted(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking)
		r.client.say(prompt())
		r.agent.hears(prompt())
		r.shutDown()
		r.client.hears(`"id":"go"`, refused, "shut down")
		r.client.hearsNothing()
	})
}

func TestAShutdownEndsATurnThatCodexHasOnlyAccepted(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking)
		r.client.say(prompt())
		r.relay(accepted)
		r.shutDown()
		r.client.hears("turn/completed", `"turn1"`, "shut down")
		r.client.hearsNothing()
	})
}

func TestADrainRefusesPromptsAndWaitsForTheTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(accepted)
		go func() {
			_ = r.own.Drain(w.Context())
			r.shutDown()
		}()
		w.settle()
		r.client.say(prompt())
		r.client.hears(refused, "shutting down")
		r.endTurn()
		r.Log("the proxy ended with:", <-r.done)
		r.client.hearsNothing()
		testkit.Same(t, w.state("t1").Phase, fsm.Detached)
	})
}

func TestRemoteOnlyKeepsARequestAndItsEndFromTheClient(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{remoteOnly: true}).started(asking).inTurn()
		r.agent.say(asks("1", "make"))
		r.client.say(decide("1", "accept"))
		r.agent.hearsNothing()
		testkit.OK(t, w.host.Session("t1").Allow(w.Context(), "p1"))
		r.agent.hears(decide("1", "accept"))
		r.agent.say(resolved("1"))
		r.client.hearsNothing()
	})
}

func TestAWayOfCodexThatIsNoAppServerIsRefusedBeforeItStarts(t *testing.T) {
	proxy := codex.Proxy{Host: testkit.NewHost(t, testkit.NewLog(t))}
	for line, want := range map[string]bool{
		"codex exec --json": true, "codex -m big review": true, "codex -p review app-server": false, "codex --version": false, "docker exec box agent": false,
	} {
		words := strings.Fields(line)
		_, err := proxy.Exec(t.Context(), codex.Peer{}, exec.Command(filepath.Join(t.TempDir(), words[0]), words[1:]...))
		testkit.Same(t, errors.Is(err, fsm.ErrInvalid), want)
	}
}
