package claude

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

const (
	promptToolFlag = "--permission-prompt-tool"
	reasonBare     = "Claude Code calls no hook with --bare, or with CLAUDE_CODE_SIMPLE in its environment or its settings; start it without"
)

// Either variable has the agent say when it is at work, and when it is idle.
const (
	stateVariable    = "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS"
	sdkStateVariable = "CLAUDE_CODE_SDK_READS_SESSION_STATE"
)

// launch is what the agent's command line says of its session.
type launch struct {
	// session is the id if it is named. If the agent forks another, parent is how that is named.
	session, parent string
	forks           bool
	cwd             string
	// dialogs says that the client answers requests.
	dialogs bool
	// ungated says why the agent would call no hook.
	ungated string
	// ownState says that only the proxy has asked to hear when the agent is idle.
	ownState bool
}

func readLaunch(cmd *exec.Cmd) (launch, error) {
	if cmd == nil {
		return launch{}, fmt.Errorf("%w: the proxy needs the command that started the agent", fsm.ErrInvalid)
	}
	args := flags(cmd.Args)
	if args.startsWork() && (args.value("--input-format") != "stream-json" || args.value("--output-format") != "stream-json") {
		return launch{}, fmt.Errorf("%w: the proxy needs Claude Code to run with --input-format stream-json --output-format stream-json; for its other ways, use turnstile hook", fsm.ErrInvalid)
	}
	cwd, err := filepath.Abs(cmd.Dir)
	if err != nil {
		return launch{}, fmt.Errorf("find the agent's directory: %w", err)
	}
	l := launch{session: args.value("--session-id"), cwd: cwd, dialogs: args.value(promptToolFlag) == "stdio"}
	switch resumed := args.value("--resume", "-r"); {
	case args.has("--fork-session"):
		l.parent, l.forks = resumed, args.has("--resume", "-r", "--continue", "-c", "--from-pr", "--teleport")
	case l.session == "":
		l.session = resumed
	}
	if args.has("--bare") || isOn(cmd, "CLAUDE_CODE_SIMPLE") {
		l.ungated = reasonBare
	}
	return l, nil
}

// isOn reports whether a variable of the agent's environment is true, as the agent reads it.
func isOn(cmd *exec.Cmd, variable string) bool {
	return slices.ContainsFunc(cmd.Environ(), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return name == variable && slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value))
	})
}

type flags []string

// startsWork reports whether the command line would run a model. That of a launcher may
// not show the flags which it adds.
func (f flags) startsWork() bool {
	isClaude := len(f) > 0 && strings.TrimSuffix(filepath.Base(f[0]), ".exe") == "claude"
	return f.has("-p", "--print", "--input-format", "--output-format") || isClaude && !f.has("-v", "--version", "-h", "--help")
}

func (f flags) has(names ...string) bool {
	return slices.ContainsFunc(f, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(names, name)
	})
}

// value returns the last value of a flag, in either of its forms.
func (f flags) value(names ...string) (value string) {
	for i, arg := range f {
		switch name, joined, isJoined := strings.Cut(arg, "="); {
		case !slices.Contains(names, name):
		case isJoined:
			value = joined
		case i+1 < len(f) && !strings.HasPrefix(f[i+1], "-"):
			value = f[i+1]
		}
	}
	return value
}
