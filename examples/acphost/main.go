// Acphost runs any ACP agent behind an embedded [acp.Proxy]. A program does that,
// rather than run "turnstile proxy", to have its own code beside the agent. This
// one sets a ceiling, denies changes under .git and vendor, and reports each
// request that waits for a person.
//
// Give an editor this command as its agent:
//
//	go run ./examples/acphost -dir ./data -- gemini --acp
//
// Any other process on that directory can answer what it reports:
//
//	turnstile --dir ./data allow SESSION p1
//
// It exits with the agent's status. The agent in examples/agent will do too, with
// a directory of its own.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
)

func main() {
	dir := flag.String("dir", "", "keep the sessions in `directory` (required)")
	flag.Parse()
	if *dir == "" || flag.NArg() == 0 {
		log.Fatal("usage: acphost -dir DIRECTORY -- AGENT [ARG...]")
	}
	status, err := run(*dir, exec.Command(flag.Arg(0), flag.Args()[1:]...))
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func run(dir string, agent *exec.Cmd) (status int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Standard output belongs to the protocol.
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	agent.Stderr = os.Stderr

	store, err := embedded.Open(ctx, dir)
	if err != nil {
		return 0, err
	}
	defer store.Close()
	host, err := turnstile.New(store, turnstile.WithRule(protect), turnstile.WithLogger(logger))
	if err != nil {
		return 0, err
	}
	defer host.Close()

	// Taking the cursor before the agent starts means that no request is missed.
	head, err := store.Head(ctx)
	if err != nil {
		return 0, err
	}
	var reporter sync.WaitGroup
	defer reporter.Wait()
	defer stop()
	reporter.Go(func() {
		if err := report(ctx, host, eventlog.CursorAt(store, head), logger); ctx.Err() == nil {
			logger.Error("requests are no longer reported", "error", err)
		}
	})

	// Policy is stored with each session, so it also binds every other host.
	proxy := acp.Proxy{Host: host, Logger: logger, Policy: fsm.SetPolicy{
		Ceiling: new(fsm.LevelAutoEdit),
		Expire:  new(10 * time.Minute),
	}}
	return proxy.Exec(ctx, acp.Peer{Reader: os.Stdin, Writer: os.Stdout}, agent)
}
