package main

import (
	"context"
	"flag"
	"log"
	"os"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/embedded"
)

func main() {
	dir, id := flag.String("dir", "./data", "the store's directory"), flag.String("session", "sess_1", "the session's id")
	flag.Parse()
	if err := run(context.Background(), *dir, *id); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir, id string) error {
	store, err := embedded.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer store.Close()
	host, err := turnstile.New(store)
	if err != nil {
		return err
	}
	defer host.Close()
	return serve(ctx, host.Session(id), os.Stdin, os.Stdout)
}
