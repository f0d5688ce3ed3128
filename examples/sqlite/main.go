// Command sqlite keeps a table of a store's requests in SQLite, with the projection
// in requests.go. Each run adds what is new, and fills a new database from the start.
//
//	go run . STORE_DIRECTORY requests.db
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/projections"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: sqlite STORE_DIRECTORY DATABASE_FILE")
	}
	summary, err := update(context.Background(), os.Args[1], os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary)
}

// update brings a database up to date with a store, and sums up what it then holds.
func update(ctx context.Context, dir, file string) (string, error) {
	store, err := embedded.Open(ctx, dir)
	if err != nil {
		return "", err
	}
	defer store.Close()
	table, err := openRequests(ctx, file)
	if err != nil {
		return "", err
	}
	defer table.db.Close()

	// A service would log failures and let the runner try again. This program ends.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	runner := projections.Start(store, projections.Config{OnError: fail}, table)
	if err := errors.Join(runner.Sync(ctx), runner.Close()); err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return table.summary(ctx)
}
