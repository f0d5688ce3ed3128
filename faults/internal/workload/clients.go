package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

const (
	// maxRace bounds the shared sessions that a setter writes to at once.
	maxRace = 24
	// keyedTries bounds how often a command with a key is sent.
	keyedTries = 3
	// expiry is the deadline of a request.
	expiry = time.Second
)

// client is one goroutine's share of a workload.
type client struct {
	*Workload
	random *rand.Rand
}

func (c *client) chance(percent int) bool { return c.random.IntN(100) < percent }

// think waits for this many paces on average.
func (c *client) think(paces float64) {
	select {
	case <-time.After(time.Duration(2 * c.random.Float64() * paces * float64(c.Pace))):
	case <-c.working.Done():
	}
}

// patience returns a deadline: some give up in mid-write, some in an election,
// and some outlast one.
func (c *client) patience() time.Duration {
	switch n := c.random.IntN(100); {
	case n < 2:
		return time.Duration(c.random.Int64N(int64(20 * time.Millisecond)))
	case n < 90:
		return 2500 * time.Millisecond
	}
	return 12 * time.Second
}

// order is a command that is ready to be sent from any goroutine.
type order struct {
	session  string
	command  fsm.Command
	patience time.Duration
	keyed    bool
	// checked makes the command depend on the version that was just read.
	checked bool
}

func (c *client) order(session string, command fsm.Command) order {
	return order{session: session, command: command, patience: c.patience(), keyed: c.chance(40)}
}

// carryOut sends an order. One with a key is sent again while its outcome is unknown.
func (w *Workload) carryOut(o order) {
	var terms history.Terms
	if o.keyed {
		terms.Key = w.unique()
	}
	if o.checked {
		terms.IfVersion = w.read(o.session, o.patience)
	}
	for range keyedTries {
		ctx, cancel := context.WithTimeout(w.working, o.patience)
		_, err := w.send(ctx, o.session, o.command, terms)
		cancel()
		if !o.keyed || !errors.Is(err, eventlog.ErrUnknownOutcome) {
			return
		}
		o.patience += time.Second
	}
}

// read returns a session's version, or 0 if the log is out of reach.
func (w *Workload) read(session string, patience time.Duration) uint64 {
	ctx, cancel := context.WithTimeout(w.working, patience)
	defer cancel()
	start := history.Now()
	state, err := w.host.Session(session).State(ctx)
	w.excuse(err)
	if err == nil {
		w.report(history.Line{Read: &history.Read{Time: start, Session: session, Version: state.Version}})
	}
	return state.Version
}

// setMany changes a setting of many sessions at once: shared ones, where hosts
// conflict, or enough of its own to make the log group its commits.
func (c *client) setMany() {
	all, burst := shared(), 1+c.random.IntN(maxRace)
	if c.chance(40) {
		all, burst = c.home(), homeSessions-c.random.IntN(homeSessions/2)
	}
	var sending sync.WaitGroup
	for _, i := range c.random.Perm(len(all))[:burst] {
		set := fsm.Set{Setting: fsm.SettingModel, Value: c.unique()}
		if c.chance(25) {
			set = fsm.Set{Setting: fsm.SettingMode, Value: modes[c.random.IntN(len(modes))]}
		}
		o := c.order(all[i], set)
		o.checked = c.chance(15)
		sending.Go(func() { c.carryOut(o) })
	}
	sending.Wait()
	c.think(float64(burst) / 4)
}

// ask raises a request on an unlinked session, and waits for its end.
func (c *client) ask() {
	ctx, cancel := context.WithTimeout(c.working, c.patience())
	defer cancel()
	session := unlinked(c.random.IntN(unlinkedSessions))
	resolution, err := c.host.Session(session).Ask(ctx, fsm.Ask{Title: "Run the tests", Kind: fsm.KindExecute, Tool: c.tool(), Timeout: expiry})
	c.excuse(err)
	if err == nil {
		c.report(history.Line{Told: &history.Told{Session: session, Permission: resolution.Permission, Verdict: history.Verdict(resolution)}})
	}
	c.think(1)
}

// answer takes a request that every host has just seen. It leaves some alone,
// so that a few are left to their deadline.
func (c *client) answer() {
	select {
	case request := <-c.requests:
		answer := fsm.Answer{Permission: request.ID, Effect: fsm.Allow}
		denies, answers := 40, 65
		if request.Needs() > 1 {
			denies, answers = 10, 90 // Or too few would get all their approvals.
		}
		if c.chance(denies) {
			answer.Effect = fsm.Deny
		}
		if c.chance(answers) {
			c.carryOut(c.order(request.Session, answer))
		}
	case <-c.working.Done():
	}
}
