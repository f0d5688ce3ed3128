// Adapter puts an agent that speaks a made-up line protocol under all of Turnstile's
// promises. The agent's lines come on stdin, and so do its user's prompts.
//
//	in:  hello MODE | mode MODE | ask KEY COMMAND | ok WISH MODE | no WISH | done | prompt TEXT
//	out: allow KEY | deny KEY | set WISH MODE | stop | run TEXT | refused REASON
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

var answers = []fsm.Option{{ID: "allow", Kind: fsm.AllowOnce}, {ID: "deny", Kind: fsm.RejectOnce}}

// serve holds the agent until its lines end. Several goroutines write to out.
func serve(ctx context.Context, session *turnstile.Session, in io.Reader, out io.Writer) error {
	link, lines := session.Link(nil), bufio.NewScanner(in)
	var writing sync.WaitGroup
	var lost error
	writing.Go(func() { lost = writeWork(ctx, link, out) })
	for lines.Scan() {
		verb, rest, _ := strings.Cut(lines.Text(), " ")
		name, text, _ := strings.Cut(rest, " ")
		switch verb {
		case "hello":
			link.Record(fsm.Attach{How: fsm.OpenedAgain, Report: fsm.Report{Mode: name}})
		case "mode":
			link.Record(fsm.Report{Mode: name})
		case "ask":
			link.Record(fsm.Ask{Key: name, Title: text, Kind: fsm.KindExecute, Options: answers})
		case "ok":
			link.Record(fsm.SetResult{Setting: fsm.SettingMode, Wish: name, Report: fsm.Report{Mode: text}})
		case "no":
			link.Record(fsm.SetResult{Setting: fsm.SettingMode, Wish: name, Refusal: "the agent said no"})
		case "done":
			link.Record(fsm.EndTurn{})
		case "prompt":
			turn := link.Record(fsm.StartTurn{})
			writing.Go(func() { writePrompt(ctx, turn, rest, out) })
		}
	}
	last, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err := link.Detach(last)
	writing.Wait()
	return errors.Join(lines.Err(), err, lost)
}

func writeWork(ctx context.Context, link *turnstile.Link, out io.Writer) (lost error) {
	for work, err := range link.Work(ctx) {
		lost = cmp.Or(err, lost) // The work goes on, since later requests must be denied.
		if work.Cancel {
			fmt.Fprintln(out, "stop")
		}
		for _, reply := range work.Replies {
			fmt.Fprintln(out, cmp.Or(reply.Option, "deny"), reply.Key)
		}
		for _, setting := range work.Sets {
			if setting.Name == fsm.SettingMode {
				fmt.Fprintln(out, "set", setting.Wish.ID, setting.Wish.Value)
			} else {
				link.Record(fsm.SetResult{Setting: setting.Name, Wish: setting.Wish.ID, Refusal: "the agent has only a mode"})
			}
		}
	}
	return lost
}

// writePrompt waits while the link holds the prompt, as it does during a restore.
func writePrompt(ctx context.Context, turn turnstile.Fact, text string, out io.Writer) {
	if _, err := turn.Wait(ctx); err != nil {
		fmt.Fprintln(out, "refused", err)
	} else {
		fmt.Fprintln(out, "run", text)
	}
}
