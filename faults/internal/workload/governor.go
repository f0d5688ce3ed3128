package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

const (
	// governorRest is the mean time between one host's changes of the namespace.
	governorRest = 6 * time.Second
	// freezeTerm is how long a freeze lasts unless it is lifted. Its first second passes
	// before it has returned.
	freezeTerm = 3 * time.Second
	// routineTool is allowed by some policies, and denied by the others.
	routineTool = "lint"
)

// ward is the labels that freezes name.
func ward() map[string]string { return map[string]string{history.Ward: "yes"} }

// policyFile always wants two approvals for the same tool. The mark makes it a new version.
func policyFile(routine fsm.Effect, mark string) fsm.ApplyPolicy {
	return fsm.ApplyPolicy{Text: fmt.Sprintf(`# %s
rules:
  - {name: two, effect: ask, tools: [%s], approvals: %d}
  - {name: routine, effect: %s, tools: [%s]}
`, mark, history.GuardedTool, history.Approvals, routine, routineTool)}
}

// govern applies a policy, or freezes the ward for a while.
func (c *client) govern() {
	c.think(float64(governorRest) / float64(c.Pace))
	if c.working.Err() != nil {
		return
	}
	if c.chance(50) {
		routine := []fsm.Effect{fsm.Allow, fsm.Deny}[c.random.IntN(2)]
		c.change(policyFile(routine, c.unique()))
		return
	}
	c.change(fsm.Freeze{Labels: ward(), For: freezeTerm})
	if c.chance(30) {
		c.think(float64(freezeTerm/4) / float64(c.Pace))
		c.change(fsm.Unfreeze{Labels: ward()})
	}
}

func (c *client) change(command fsm.Command) {
	ctx, cancel := context.WithTimeout(c.working, 12*time.Second)
	defer cancel()
	_, _ = c.send(ctx, fsm.NamespaceID, command, history.Terms{}) // The recorder judges the error.
}

// tool returns what a request is for. Most are for none that a rule names.
func (c *client) tool() string {
	return []string{history.GuardedTool, history.GuardedTool, routineTool, "", "", "", "", ""}[c.random.IntN(8)]
}
