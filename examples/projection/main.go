// Command projection feeds a read model of its own, in denials.go, from a log.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

func main() {
	ctx, store := context.Background(), memlog.New()
	counts := denials{}
	runner := projections.Start(store, projections.Config{}, counts)
	if err := errors.Join(work(ctx, store), runner.Sync(ctx), runner.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println("denials:", counts)
}

// work asks to run a shell command in two sessions, one of which may only read.
func work(ctx context.Context, store eventlog.Log) error {
	host, err := turnstile.New(store)
	if err != nil {
		return err
	}
	defer host.Close()
	for id, mode := range map[string]string{"careful": "read-only", "bold": "yolo"} {
		session := host.Session(id)
		if err := session.Init(ctx, fsm.Init{Mode: mode, Policy: fsm.Policy{Auto: true}}); err != nil {
			return err
		}
		if _, err := session.Ask(ctx, fsm.Ask{Title: "make install", Kind: fsm.KindExecute}); err != nil {
			return err
		}
	}
	return nil
}
