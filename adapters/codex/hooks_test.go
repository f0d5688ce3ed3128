package codex

import (
	"errors"
	"os/exec"
	"runtime"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/testkit"
)

// The hash is the one that hooks/list of Codex 0.172.0 gives for this hook.
func TestTheGateIsHashedAsCodexDoes(t *testing.T) {
	trust := hooks{command: "'/opt/a & b/é' gate"}.handler(eventPrompt).trust("user_prompt_submit")
	testkit.Same(t, gjson.Get(trust, "trusted_hash").Str, "sha256:439e1000a0812fe14d47bfe7a2e4c4dcaef3692b45cd5177ea9e707680931281")
}

func TestAGateThatCannotRunBlocksTheCall(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the hook has no such guard there")
	}
	for _, program := range []string{"false", t.TempDir() + "/it's gone"} {
		command := hooks{command: shellCommand([]string{program})}.handler(eventCall).Command
		_, err := exec.Command("sh", "-c", command).Output()
		exit, failed := errors.AsType[*exec.ExitError](err)
		testkit.Same(t, failed && exit.ExitCode() == 2 && len(exit.Stderr) > 0, true)
	}
}
