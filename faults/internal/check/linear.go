package check

import (
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/turnstile/turnstile/faults/internal/history"
)

// searchLimit bounds porcupine's search of one object's history.
const searchLimit = 30 * time.Second

// Linearizability is local, so each part of a session is checked by itself: its
// version, its model, its link, and each of its requests.
type object struct{ session, part string }

// register is the state of any of these objects.
type register struct {
	number uint64 // a version or an epoch
	value  string // a model or a verdict
	open   bool   // the link is live, or the request is pending
}

// step is one command's effect on one object. It reports whether the command
// could have had the outcome that it had, in this state.
type step func(register) (register, bool)

var model = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, _ any) (bool, any) {
		next, ok := input.(step)(state.(register))
		return ok, next
	},
}

// checkLinearizable looks for an order of the writes that explains what their
// callers were told, and respects the times at which they were told it.
func (c *checker) checkLinearizable() {
	returns := c.latestReturns()
	histories := map[object][]porcupine.Operation{}
	for _, cmd := range c.commands {
		returned, ok := returns[cmd]
		if !ok {
			returned = cmd.end.Time
		}
		cmd.steps(func(part string, s step) {
			o := object{cmd.Session, part}
			histories[o] = append(histories[o], porcupine.Operation{Input: s, Call: cmd.Time, Return: returned})
		})
	}
	for o, operations := range histories {
		if result := porcupine.CheckOperationsTimeout(model, operations, searchLimit); result != porcupine.Ok {
			c.violate(Linearizable, "the history of %s %s, with %d operations, is %s", o.session, o.part, len(operations), result)
		}
	}
}

// latestReturns bounds each recorded command whose outcome is unknown by the
// acknowledgement of the commits after it. That only makes the check stricter,
// and keeps the search from growing with each such command.
func (c *checker) latestReturns() map[*command]int64 {
	returns := map[*command]int64{}
	for _, s := range c.sessions {
		latest := int64(never)
		for _, cmd := range slices.Backward(s.commits) {
			latest = min(latest, cmd.end.Time)
			if cmd.end.Outcome == history.Unknown {
				returns[cmd] = max(latest, cmd.Time)
			}
		}
	}
	return returns
}

// steps names the command's effects. They are what its caller was told; only for
// an unknown outcome does the log say whether it had any.
func (cmd *command) steps(add func(part string, s step)) {
	facts := cmd.end.Facts
	switch cmd.end.Outcome {
	case history.Unknown:
		facts = cmd.recorded
	case history.Lost:
		add(cmd.Permission, func(r register) (register, bool) { return r, r.value == cmd.end.Winner })
	case history.Fenced:
		if cmd.Epoch != 0 {
			add("link", func(r register) (register, bool) { return r, !r.open || r.number != cmd.Epoch })
		}
	}
	if len(facts) == 0 {
		return
	}
	add("version", func(r register) (register, bool) {
		expected := cmd.IfVersion == 0 || cmd.IfVersion == r.number
		return register{number: facts[len(facts)-1].Version}, expected && facts[0].Version == r.number+1
	})
	if cmd.Epoch != 0 {
		add("link", func(r register) (register, bool) { return r, r.open && r.number == cmd.Epoch })
	}
	for _, fact := range facts {
		if part, s := stepOf(fact); s != nil {
			add(part, s)
		}
	}
}

func stepOf(f history.Fact) (part string, s step) {
	switch f.Kind {
	case history.Model:
		return "model", func(r register) (register, bool) { return register{value: f.Value}, r.value == f.Previous }
	case history.Attached:
		return "link", func(r register) (register, bool) { return register{number: f.Epoch, open: true}, f.Epoch == r.number+1 }
	case history.Detached:
		return "link", func(r register) (register, bool) { return register{number: f.Epoch}, r.open && f.Epoch == r.number }
	case history.Requested:
		return f.Permission, func(r register) (register, bool) { return register{open: true}, r == register{} }
	case history.Resolved:
		return f.Permission, func(r register) (register, bool) { return register{value: f.Value}, r.open }
	case history.Released:
		return f.Permission, func(r register) (register, bool) { return r, r.value != "" }
	}
	return "", nil
}
