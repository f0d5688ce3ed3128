package main

import (
	"encoding/json"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/turnstile/turnstile/fsm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheBotAnswersWhatIsRoutine(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	const want = `git status     allowed by service:approvalbot
Delete go.mod  denied by service:approvalbot
git push       expired by policy:deadline
`
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", out.String(), want)
	}
}

func TestAHarmlessTitleOrPrefixIsNotEnough(t *testing.T) {
	request := fsm.Request{Title: "git status", Kind: fsm.KindExecute, Input: json.RawMessage(`{"command":"git status; git push"}`)}
	if action, _ := judge(request); action != "" {
		t.Errorf("the bot would %s it", action)
	}
}
