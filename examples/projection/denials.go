package main

import (
	"context"

	"github.com/turnstile/turnstile/fsm"
)

// denials counts the denied requests of each session. To read it while it is
// fed, add a mutex.
type denials map[string]int

func (denials) Name() string { return "denials.1" }

func (d denials) Apply(_ context.Context, event fsm.Event) error {
	switch data := event.Data.(type) {
	case fsm.PermissionResolved:
		if data.Outcome == fsm.Denied {
			d[event.Session]++
		}
	case fsm.SessionErased:
		delete(d, event.Session)
	}
	return nil
}
