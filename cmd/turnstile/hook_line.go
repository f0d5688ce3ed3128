package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	posix "mvdan.cc/sh/v3/shell"
	"mvdan.cc/sh/v3/syntax"

	"github.com/turnstile/turnstile/adapters/hook"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
)

// hookCommandLine returns the shell command of a hook with the flags that install was given.
func (a *app) hookCommandLine(agent hook.Agent, f hookFlags, given *pflag.FlagSet) (string, error) {
	program, err := ownPath()
	if err != nil {
		return "", fmt.Errorf("find this program: %w", err)
	}
	words := []string{filepath.ToSlash(program), "hook", string(agent)}
	for _, name := range []string{"server", "on-error", "max-level", "expire"} {
		if given.Changed(name) {
			words = append(words, "--"+name, given.Lookup(name).Value.String())
		}
	}
	// Labels that no session can have would have every call denied.
	if _, err := fsm.Decide(fsm.State{}, fsm.Init{Labels: f.labels}, fsm.Env{Actor: a.store.author()}); err != nil {
		return "", usagef("--label: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(f.labels)) {
		words = append(words, "--label", labelWord(key, f.labels[key]))
	}
	store, err := a.storeWords(f.server != "")
	if err != nil {
		return "", err
	}
	words = append(words, store...)
	for i, word := range words {
		if words[i], err = syntax.Quote(word, syntax.LangPOSIX); err != nil {
			return "", usagef("%q cannot be part of a hook's command: %w", word, err)
		}
	}
	return strings.Join(words, " "), nil
}

// labelWord quotes a label as its flag reads it, which is as CSV if it has a second equals sign.
func labelWord(key, value string) string {
	word := key + "=" + value
	if strings.Count(word, "=") > 1 {
		return `"` + strings.ReplaceAll(word, `"`, `""`) + `"`
	}
	return word
}

// storeWords returns the flags that name the store and the actor, also those that come from
// variables: an agent may be started without them. Secrets stay out of the settings.
func (a *app) storeWords(remote bool) (words []string, err error) {
	if a.store.set.Changed("token") || a.store.set.Changed("nats") && strings.Contains(a.store.nats, "@") {
		return nil, usagef("a settings file is no place for a secret; use --creds, or start the agent with TURNSTILE_NATS or TURNSTILE_NATS_TOKEN")
	}
	flags, err := a.store.resolve(a.getenv)
	if err != nil {
		return nil, err
	}
	if err := natslog.CheckNamespace(flags.namespace); err != nil {
		return nil, err
	}
	a.store.set.VisitAll(func(flag *pflag.Flag) {
		variable, value := flag.Annotations[envAnnotation][0], flag.Value.String()
		forNATS := flag.Name == "nats" || strings.HasPrefix(variable, natsEnvPrefix)
		switch {
		case !flag.Changed && a.getenv(variable) == "" || remote && flag.Name != "actor":
		case forNATS && flags.nats == "" || flag.Name == "dir" && flags.nats != "":
		case flag.Name == "token" || flag.Name == "nats" && strings.Contains(value, "@"):
			a.note(variable + " holds a secret, so it is not in the settings; start the agent with it")
		case slices.Contains([]string{"dir", "creds", "tls-ca", "tls-cert", "tls-key"}, flag.Name):
			absolute, failure := filepath.Abs(value)
			if failure != nil {
				err = failure
			}
			words = append(words, "--"+flag.Name, absolute)
		default:
			words = append(words, "--"+flag.Name, value)
		}
	})
	return words, err
}

// ownPath prefers the name that this program was started by to the file which that leads
// to, since a package manager moves the file with each upgrade.
func ownPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	named, _ := exec.LookPath(os.Args[0])
	linked, _ := os.Stat(named)
	if file, _ := os.Stat(self); os.SameFile(linked, file) {
		return filepath.Abs(named)
	}
	return self, nil
}

// runsHook returns whether a command is just Turnstile's hook for an agent, wherever the
// program was then. One that does more is the user's own.
func runsHook(agent hook.Agent) func(command string) bool {
	self, _ := ownPath()
	return func(command string) bool {
		words, err := posix.Fields(command, func(string) string { return "" })
		if err != nil || len(words) < 3 || words[1] != "hook" || words[2] != string(agent) {
			return false
		}
		return words[0] == filepath.ToSlash(self) || strings.TrimSuffix(path.Base(words[0]), ".exe") == "turnstile"
	}
}
