package taskstream_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	threeStrings = `["allow","deny","allowOnce"]`
	threeObjects = `[{"optionId":"always","kind":"allow_always"},{"optionId":"once","kind":"allow_once"},{"optionId":"no","kind":"reject_once"}]`
)

func line(kind, fields string) string {
	if fields != "" {
		fields = "," + fields
	}
	return fmt.Sprintf(`{"type":%q,"taskId":"t1","traceId":"tr"%s}`, kind, fields)
}

func askWith(id, options string) string {
	return line("permission_request", fmt.Sprintf(`"requestId":%q,"title":"Run it","kind":"bash","options":%s,"raw":{"toolCallId":"c-%s"}`, id, options, id))
}

func ask(id string) string { return askWith(id, threeStrings) }

func answer(id, option, decision string) string {
	return line("permission_response", fmt.Sprintf(`"requestId":%q,"optionId":%q,"response":{"decision":%q}`, id, option, decision))
}

func mode(id string) string {
	return line("mode_update", fmt.Sprintf(`"currentModeId":%q,"availableModes":[{"id":"plan","name":"Plan"},{"id":"auto_edit","name":"Edit"},{"id":"yolo","name":"Yolo"}]`, id))
}

func model(id, thought string) string {
	return line("agent_model_state_update", fmt.Sprintf(`"version":1,"reason":"session_initialized","model":{"currentValue":%q},"thoughtLevel":%s`, id, thought))
}

func newHost(t *testing.T, log eventlog.Log, options ...turnstile.Option) *turnstile.Host {
	t.Helper()
	host, err := turnstile.New(log, options...)
	must(t, err)
	t.Cleanup(func() { must(t, host.Close()) })
	return host
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}
