package main

import (
	"context"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/escape"
	"github.com/turnstile/turnstile/projections"
)

// completionTimeout keeps a slow store from freezing the user's shell.
const completionTimeout = 2 * time.Second

// suggestion is a word for the shell to offer, and what it stands for.
type suggestion struct{ word, about string }

// suggester returns what may follow a session and some more arguments.
type suggester func(state fsm.State, args []string) []suggestion

// complete suggests a session, and after that whatever next does, if not nil.
func (a *app) complete(next suggester) cobra.CompletionFunc {
	return a.completeFrom(func(ctx context.Context, host *turnstile.Host, args []string) []suggestion {
		switch {
		case len(args) == 0:
			page, _ := host.Sessions(ctx, projections.Query{})
			return suggestions(page.Items, func(s fsm.Summary) suggestion { return suggestion{s.ID, string(s.Phase)} })
		case next == nil:
			return nil
		}
		state, _ := host.Session(args[0]).State(ctx)
		return next(state, args[1:])
	})
}

// lookup returns what the store suggests after some arguments.
type lookup func(ctx context.Context, host *turnstile.Host, args []string) []suggestion

func (a *app) completeFrom(find lookup) cobra.CompletionFunc {
	return func(c *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(c.Context(), completionTimeout)
		defer cancel()
		var completions []cobra.Completion
		for _, s := range a.suggest(ctx, args, find) {
			if strings.HasPrefix(s.word, prefix) && isArgument(s.word) {
				completions = append(completions, cobra.CompletionWithDesc(s.word, escapeForTerminal(s.about)))
			}
		}
		return completions, cobra.ShellCompDirectiveNoFileComp
	}
}

// argument matches a word that no shell, and no command, takes for more than a name: none
// that starts as a flag, a job or an expansion does, or that has a dash or a quote of any script.
var argument = regexp.MustCompile(`^[\pL\pN_./][\pL\pM\pN\p{So}_./:=+@%,-]*$`)

func isArgument(word string) bool { return argument.MatchString(word) && isShellWord(word) }

// isShellWord reports whether a word means the same to every shell. Agents choose
// ids, and completion scripts expand what they are given.
func isShellWord(word string) bool {
	return !strings.ContainsAny(word, " `$\"'\\;&|<>(){}[]*?!#~") && !strings.ContainsFunc(word, escape.Needed)
}

// suggest has nowhere to report a failure, so it then suggests nothing.
func (a *app) suggest(ctx context.Context, args []string, find lookup) []suggestion {
	flags, err := a.store.resolve(a.getenv)
	if err != nil {
		return nil
	}
	quiet := slog.New(slog.DiscardHandler)
	log, err := flags.openLog(ctx, opening{logger: quiet, absent: giveUp, brief: true})
	if err != nil {
		return nil
	}
	s, err := flags.host(log, quiet, turnstile.WithoutSweep())
	if err != nil {
		return nil
	}
	defer s.Close()
	return find(ctx, s.Host, args)
}

func permissionsOf(state fsm.State, args []string) []suggestion {
	if len(args) > 0 {
		return nil
	}
	return suggestions(state.Pending, func(r fsm.Request) suggestion { return suggestion{r.ID, describable(r.Title)} })
}

func grantsOf(state fsm.State, args []string) []suggestion {
	if len(args) > 0 {
		return nil
	}
	return suggestions(state.Grants, func(g fsm.Grant) suggestion { return suggestion{g.ID, describable(g.Title)} })
}

func settingsOf(state fsm.State, args []string) []suggestion {
	switch len(args) {
	case 0:
		return suggestions(state.Settings, func(s fsm.Setting) suggestion { return suggestion{s.Name, describable(s.Value)} })
	case 1:
		choices := state.Setting(args[0]).Catalog.Choices
		return suggestions(choices, func(c fsm.Choice) suggestion { return suggestion{c.ID, describable(c.Name)} })
	}
	return nil
}

// describable returns the words of an agent's text that are safe to give a shell.
func describable(text string) string {
	words := slices.DeleteFunc(strings.Fields(text), func(word string) bool { return !isShellWord(word) })
	return clip(strings.Join(words, " "), maxColumnWidth)
}

func suggestions[T any](items []T, suggest func(T) suggestion) []suggestion {
	all := make([]suggestion, len(items))
	for i, item := range items {
		all[i] = suggest(item)
	}
	return all
}

func completeFlag(c *cobra.Command, flag string, values ...string) {
	// This fails only for a flag that does not exist.
	_ = c.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}
