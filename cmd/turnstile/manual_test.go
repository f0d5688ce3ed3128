package main

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/internal/docstest"
)

// commandsIn returns the arguments of each turnstile command in a page's shell blocks.
func commandsIn(page docstest.Page) (commands [][]string) {
	invocation := regexp.MustCompile(`(?m)(?:^ *|[|(] ?|go run ./cmd/)turnstile ((?:'[^'\n]*'|"[^"\n]*"|[^#|&>)\n])+)`)
	word := regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
	for _, block := range page.Blocks("sh") {
		for _, match := range invocation.FindAllStringSubmatch(block.Code, -1) {
			commands = append(commands, word.FindAllString(match[1], -1))
		}
	}
	return commands
}

// typedIn returns the same for the lines that are typed at a prompt in a page's console blocks.
func typedIn(page docstest.Page) [][]string {
	var script strings.Builder
	for _, block := range page.Blocks("console") {
		for line := range strings.Lines(block.Code) {
			if typed, ok := strings.CutPrefix(line, "$ "); ok {
				script.WriteString(typed)
			}
		}
	}
	return commandsIn(docstest.Page{Text: "```sh\n" + script.String() + "```"})
}

func TestTheCommandsInTheDocsParse(t *testing.T) {
	for _, page := range docstest.Pages(t, "../..") {
		for _, args := range append(commandsIn(page), typedIn(page)...) {
			a := &app{stderr: io.Discard, out: newPrinter(io.Discard, false)}
			command, rest, err := a.rootCommand().Find(args)
			if err == nil {
				err = command.ParseFlags(rest)
			}
			if err == nil {
				err = command.ValidateArgs(command.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: turnstile %s: %v", page.Path, strings.Join(args, " "), err)
			}
		}
	}
}
