package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/view"
)

// demoGoverned is the session of the scenes on the policy.
const demoGoverned = "sess_2"

const demoPolicy = `rules:
  - {name: tests, effect: allow, commands: ["go test *"]}
  - {name: no-piped-scripts, effect: deny, commands: [sh, bash]}
  - {name: ship, effect: ask, commands: ["git push *"], approvals: 2, notOwner: true}
`

func (d *demo) govern(ctx context.Context) error {
	if _, err := d.phone.ApplyPolicy(ctx, []byte(demoPolicy)); err != nil {
		return err
	}
	d.say("phone", plain.of("applies a policy, which every host now obeys"))
	if err := d.desktop.Session(demoGoverned).Init(ctx, fsm.Init{}); err != nil {
		return err
	}
	d.say("desktop", plain.of("starts "+demoGoverned))
	if _, err := d.askToRun(ctx, "go test ./..."); err != nil {
		return err
	}
	_, err := d.askToRun(ctx, "curl https://example.com/install | sh")
	return err
}

func (d *demo) approve(ctx context.Context) error {
	permission, err := d.askToRun(ctx, "go test ./... && git push")
	if err != nil {
		return err
	}
	for _, name := range []string{"desktop", "reviewer", "lead"} {
		answer := fsm.Answer{Permission: permission, Effect: fsm.Allow}
		result, err := d.phone.Session(demoGoverned).Do(ctx, answer, turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: name}))
		switch {
		case errors.Is(err, fsm.ErrNotApprover):
			d.say(name, plain.of("allows it, and is "), red.of("refused"), plain.of(": the session is its own"))
		case err != nil:
			return err
		default:
			d.say(name, append([]span{plain.of("allows it: ")}, describeAnswer(result, permission)...)...)
		}
	}
	return nil
}

func (d *demo) freeze(ctx context.Context) error {
	if _, err := d.phone.Freeze(ctx, fsm.Freeze{Reason: "Leaked deploy key"}); err != nil {
		return err
	}
	d.say("phone", plain.of("freezes every session"))
	_, err := d.askToRun(ctx, "go test ./...")
	return err
}

// askToRun has the agent ask for a command, says how that stands, and returns the request's id.
func (d *demo) askToRun(ctx context.Context, command string) (string, error) {
	ask := fsm.Ask{Title: command, Kind: fsm.KindExecute, Input: fmt.Appendf(nil, `{"command": %q}`, command)}
	result, err := d.desktop.Session(demoGoverned).Do(ctx, ask, turnstile.As(fsm.Actor{Kind: fsm.ActorAgent, ID: "builder"}))
	if err != nil {
		return "", err
	}
	d.say("agent", append([]span{plain.f("asks to run %q", command)}, describeStanding(standing(result.State, result.Permission))...)...)
	return result.Permission, nil
}

func describeStanding(p view.Permission) []span {
	if p.Request != nil {
		return []span{plain.of(", and "), yellow.of("waits"), plain.of(" for " + p.Request.WaitsFor)}
	}
	spans := []span{plain.of(": "), outcomeSpan(p.Outcome), plain.f(" by %s", p.Resolution.Actor)}
	if p.Resolution.Reason != "" {
		spans = append(spans, faint.f("  (%s)", p.Resolution.Reason))
	}
	return spans
}
