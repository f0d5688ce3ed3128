package bus_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const twoApprovers = `rules: [{name: ship, effect: ask, kinds: [execute], approvals: 2, approvers: ["user:a*"]}]`

func TestAResultTellsAnApprovalFromASettlement(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		must(host.ApplyPolicy(t.Context(), []byte(twoApprovers)))
		for _, id := range []string{"allowed", "denied", "frozen"} {
			newSession(t, host, id)
		}
		expect := func(id, user, action, session, want string) {
			t.Helper()
			const form = `{"id":%q,"action":%q,"session":%q,"permission":"p1","actor":{"kind":"user","id":%q}}`
			got := deliver(t, host, bus.HandlerConfig{Identify: bus.TrustClaims}, fmt.Sprintf(form, id, action, session, user))
			testkit.Same(t, fmt.Sprintf("%s %d/%d, error %t", got.Status, got.Approvals, got.Needs, got.Error != ""), want)
		}
		expect("c1", "bob", "allow", "allowed", "forbidden 0/0, error true")
		expect("c2", "ada", "allow", "allowed", "pending 1/2, error false")
		expect("c3", "ada", "allow", "allowed", "pending 1/2, error false")
		expect("c3", "ada", "allow", "allowed", "pending 0/0, error false")
		expect("c4", "amy", "allow", "allowed", "ok 0/0, error false")

		expect("c5", "ada", "allow", "denied", "pending 1/2, error false")
		expect("c6", "amy", "deny", "denied", "ok 0/0, error false")
		expect("c5", "ada", "allow", "denied", "lost 0/0, error true")

		must(host.Freeze(t.Context(), fsm.Freeze{}))
		expect("c7", "ada", "allow", "frozen", "refused 0/0, error true")
	})
}

func TestTheRelayCarriesTheNamespacesEvents(t *testing.T) {
	simulate(t, func(t *testing.T, host *turnstile.Host) {
		must(host.ApplyPolicy(t.Context(), []byte(twoApprovers)))
		check(newSession(t, host, "s").Allow(t.Context(), "p1", turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: "ada"})))
		must(host.Freeze(t.Context(), fsm.Freeze{}))
		must(host.Unfreeze(t.Context(), nil))

		events, lines := new(recorder), new(recorder)
		catchUp(t, startRelay(t, host, events, bus.RelayConfig{Name: "events"}), host)
		catchUp(t, startRelay(t, host, lines, bus.RelayConfig{Name: "lines", Format: bus.TaskStream}), host)
		testkit.Same(t, payloads(events.on(bus.TopicEvents)), encoded(host, history(t, host)))
		stream := strings.Join(payloads(lines.on(bus.TopicEvents)), "\n")
		if !strings.Contains(stream, "permission_request") || strings.Contains(stream, "permission_response") || strings.Contains(stream, fsm.NamespaceID) {
			t.Errorf("the task stream is:\n%s", stream)
		}
	})
}
