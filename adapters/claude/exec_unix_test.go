//go:build unix

package claude_test

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/adapters/claude"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestTheAgentSaysWhenItIsIdleAndOnlyAClientThatAskedHearsIt(t *testing.T) {
	const idle = `{"type":"system","subtype":"session_state_changed","state":"idle"}`
	for entry, want := range map[string]string{
		"LANG=C": "1\n",
		"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS=1": idle + "\n1\n",
		"CLAUDE_CODE_SDK_READS_SESSION_STATE=1":   idle + "\n\n",
	} {
		agent := exec.Command("sh", "-c", `echo '`+idle+`'; echo "$CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS"`)
		agent.Env = []string{entry}
		silence, _ := io.Pipe()
		var heard strings.Builder
		proxy := claude.Proxy{Host: testkit.NewHost(t, testkit.NewLog(t))}
		_, err := proxy.Exec(t.Context(), claude.Peer{Reader: silence, Writer: &heard}, agent)
		testkit.OK(t, err)
		testkit.Same(t, heard.String(), want)
	}
}
