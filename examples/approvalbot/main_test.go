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

func TestLookingHarmlessIsNotEnough(t *testing.T) {
	for _, input := range []string{
		`{"command":"git status; git push"}`,
		`{"command":"git push","Command":"git status"}`,
		`{"command":"git diff","env":"GIT_EXTERNAL_DIFF=./run"}`,
	} {
		request := fsm.Request{Title: "git status", Kind: fsm.KindExecute, Input: json.RawMessage(input)}
		if action, _ := judge(request); action != "" {
			t.Errorf("the bot would %s %s", action, input)
		}
	}
}
