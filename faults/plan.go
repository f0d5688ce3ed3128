package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

// action is what a fault does.
type action string

const (
	kill  action = "kill"
	pause action = "pause"
	// cut silences all of a process's links.
	cut action = "cut off"
	// split cuts a node off from its peers but not from its clients, so that a
	// deposed leader goes on answering them.
	split    action = "split off"
	dropAcks action = "drop acks to"
)

// target is whom a fault strikes, as found at that moment.
type target string

const (
	leader    target = "leader"
	follower  target = "follower"
	everyNode target = "every node"
	anyHost   target = "host"
	sweeper   target = "sweeper"
	holder    target = "lock holder"
	guest     target = "other process"
)

type kind struct {
	action action
	target target
}

func (k kind) String() string { return string(k.action) + " " + string(k.target) }

var (
	nodeKinds = []kind{
		{kill, leader}, {pause, leader}, {cut, leader}, {split, leader}, {split, leader},
		{kill, follower}, {pause, follower}, {cut, follower}, {split, follower}, {kill, everyNode},
	}
	hostKinds     = []kind{{kill, anyHost}, {pause, anyHost}, {cut, anyHost}, {dropAcks, anyHost}, {kill, sweeper}, {pause, sweeper}}
	embeddedKinds = []kind{{kill, holder}, {kill, holder}, {pause, holder}, {kill, guest}, {pause, guest}, {kill, sweeper}, {pause, sweeper}}
)

// fault is one step of a plan: a calm, and then a failure that lasts for a time.
type fault struct {
	kind
	calm, lasts time.Duration
	// pick chooses among the processes that fit the target.
	pick int
	// reset makes a cut end with broken connections, rather than late data.
	reset bool
}

// plan is lanes of faults. The lanes run side by side, so their faults overlap.
type plan [][]fault

// newPlan returns about this long a plan, with a lane for each list of kinds.
// A seed always gives the same plan, but processes never interleave the same way.
func newPlan(seed uint64, length time.Duration, lanes ...[]kind) (p plan) {
	for i, kinds := range lanes {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		between := func(low, high float64) time.Duration {
			return time.Duration((low + random.Float64()*(high-low)) * float64(time.Second))
		}
		var lane []fault
		var deck []kind // Dealing from a deck brings up every kind before any repeats.
		for left := length; left > 0; deck = deck[1:] {
			if len(deck) == 0 {
				deck = slices.Clone(kinds)
				random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			f := fault{kind: deck[0], calm: between(1, 3), lasts: between(0.3, 4), pick: random.IntN(1 << 16), reset: random.IntN(2) == 0}
			if f.target == leader || f.target == follower || f.target == everyNode {
				f.calm += 2 * time.Second
			}
			// An election starts after 4 to 9 seconds, and a leader that hears
			// nothing steps down after 10 to 20. In between there are two.
			if f.kind == (kind{split, leader}) {
				f.lasts = between(8, 15)
			} else if f.target == leader && random.IntN(4) > 0 {
				f.lasts = between(6, 10)
			}
			lane, left = append(lane, f), left-f.calm-f.lasts
		}
		p = append(p, lane)
	}
	return p
}
