package bus_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	traceParent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	awkwardID   = " a.b *>\r\nX: 100% é\uffff "
	patience    = 30 * time.Second
)

// The package's example uses must and check too, and cannot show an internal package.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline, tick := time.After(patience), time.Tick(2*time.Millisecond)
	for !holds() {
		select {
		case <-tick:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// newSession returns a session in mode ask, with request p1 pending.
func newSession(t *testing.T, host *turnstile.Host, id string) *turnstile.Session {
	session := host.Session(id)
	check(session.Init(t.Context(), fsm.Init{Modes: []fsm.Choice{{ID: "plan"}, {ID: "ask"}, {ID: "full-access"}}, Mode: "ask"}))
	must(session.Do(t.Context(), fsm.Ask{Title: "make <all> && test", Kind: fsm.KindExecute}))
	return session
}

func startRelay(t *testing.T, host *turnstile.Host, to message.Publisher, config bus.RelayConfig) *bus.Relay {
	relay := must(bus.StartRelay(host, to, config))
	t.Cleanup(func() { _ = relay.Close() }) // Tests that care close it themselves.
	return relay
}

func catchUp(t *testing.T, relay *bus.Relay, host *turnstile.Host) {
	t.Helper()
	head := must(host.Log().Head(t.Context()))
	eventually(t, "the relay has caught up", func() bool { return relay.Position() >= head })
}

func history(t *testing.T, host *turnstile.Host) []fsm.Event {
	var events []fsm.Event
	for entry, err := range host.Events(t.Context(), eventlog.Cursor{}) {
		events = append(events, must(entry, err).Event)
	}
	return events
}

var errBroker = errors.New("the broker is down")

// recorder is a publisher that keeps what it is given, and fails when told to.
type recorder struct {
	fail func(attempt int) bool

	mu       sync.Mutex
	attempts int
	topics   map[string][]*message.Message
}

func (r *recorder) Publish(topic string, messages ...*message.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attempts++; r.fail != nil && r.fail(r.attempts) {
		return errBroker
	}
	if r.topics == nil {
		r.topics = map[string][]*message.Message{}
	}
	r.topics[topic] = append(r.topics[topic], messages...)
	return nil
}

func (*recorder) Close() error { return nil }

func (r *recorder) on(topic string) []*message.Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.topics[topic]
}

func payloads(messages []*message.Message) []string {
	var texts []string
	for _, msg := range messages {
		texts = append(texts, string(msg.Payload))
	}
	return texts
}
