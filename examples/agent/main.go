// Agent is an ACP agent that keeps its mode, model, thought level and permission
// requests in Turnstile, and none of them itself. It has no language model: it
// appends each prompt to NOTES.md in the session's directory.
//
// Give an editor this command as its agent:
//
//	go run ./examples/agent -dir ./data
//
// Any other process on that directory can then do what the editor can:
//
//	turnstile --dir ./data pending
//	turnstile --dir ./data allow SESSION p1
//	turnstile --dir ./data set SESSION mode architect
//
// Start with turn.go, which does the work and never mentions a dialog. mirror.go
// shows the editor what the log says, and agent.go answers the editor's calls.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
)

const name = "notetaker"

func main() {
	dir := flag.String("dir", "", "keep the sessions in `directory` (required)")
	flag.Parse()
	if *dir == "" || flag.NArg() > 0 {
		log.Fatal("usage: agent -dir DIRECTORY")
	}
	if err := run(*dir); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := embedded.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer store.Close()
	host, err := turnstile.New(store, turnstile.WithActor(fsm.Actor{Kind: fsm.ActorAgent, ID: name}))
	if err != nil {
		return err
	}
	defer host.Close()
	serve(ctx, host, os.Stdin, os.Stdout)
	return nil
}
