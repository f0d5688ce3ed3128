// Command quickstart keeps a session in ./data, and lets its policy answer a request.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
)

func main() {
	ctx := context.Background()
	store := must(embedded.Open(ctx, "./data"))
	defer store.Close()
	host := must(turnstile.New(store))
	defer host.Close()

	session := host.Session("sess_1")
	must(session.Do(ctx, fsm.Open{Cwd: "/repo"})) // creates it, unless an earlier run has
	must(session.Do(ctx, fsm.SetPolicy{Auto: new(true)}))
	for _, mode := range []string{"read-only", "auto-edit"} {
		must(session.Do(ctx, fsm.Set{Setting: fsm.SettingMode, Value: mode}))
		// Ask waits until the policy or any host answers.
		answer := must(session.Ask(ctx, fsm.Ask{
			Title: "Edit main.go", Kind: fsm.KindEdit, Paths: []string{"/repo/main.go"}, Existing: true,
		}))
		fmt.Printf("in %s mode, the edit is %s by %s\n", mode, answer.Outcome, answer.Actor)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
