package natslog

import (
	"testing"
	"time"
)

const us = time.Microsecond

// costs are those of a server that takes one thing at a time.
type costs struct{ alone, batch, member time.Duration }

// simulate keeps a server busy with some sessions for a while, and returns the share of
// that time which went to batches.
func simulate(p *payoff, now *time.Time, server costs, sessions int) float64 {
	const length = 20 * time.Second
	var batching time.Duration
	for end := now.Add(length); now.Before(end); {
		start := *now
		if sessions < p.smallest(start) {
			// The server answers all that it has taken up together.
			var joined time.Duration
			for range sessions {
				joined = p.join(start)
			}
			*now = now.Add(time.Duration(sessions) * server.alone)
			for range sessions {
				p.appended(p.leave(joined, *now), *now)
			}
			continue
		}
		*now = now.Add(server.batch + time.Duration(sessions)*server.member)
		took := p.charge(start, *now)
		p.stored(sessions, took, *now)
		batching += took
	}
	return batching.Seconds() / length.Seconds()
}

// Each size follows another on one payoff, which must not be held to what it learned before.
func TestBatchesAreSentFromTheSizeThatPays(t *testing.T) {
	for name, c := range map[string]struct {
		server      costs
		pay, payNot []int
	}{
		"staged in memory": {costs{300 * us, 1000 * us, 20 * us}, []int{4, 512, 8}, []int{3, 2, 1}},
		"staged on disk":   {costs{300 * us, 3000 * us, 20 * us}, []int{12, 512, 16}, []int{10, 3, 8}},
		"a slow disk":      {costs{8000 * us, 9000 * us, 20 * us}, []int{3, 64}, []int{2, 1}},
		"no syncs":         {costs{15 * us, 3000 * us, 20 * us}, nil, []int{8, 64, 400}},
	} {
		var p payoff
		now := time.Now()
		for i, sessions := range c.payNot {
			if share := simulate(&p, &now, c.server, sessions); share > 0.05 {
				t.Errorf("%s: %d sessions spend %.2f of their time on batches that do not pay", name, sessions, share)
			}
			if i >= len(c.pay) {
				continue
			}
			if share := simulate(&p, &now, c.server, c.pay[i]); share < 0.8 {
				t.Errorf("%s: %d sessions spend only %.2f of their time on batches that pay", name, c.pay[i], share)
			}
		}
	}
}

func TestOneStallDoesNotEndGrouping(t *testing.T) {
	var p payoff
	now := time.Now()
	simulate(&p, &now, costs{300 * us, 1000 * us, 20 * us}, 8)
	before := p.smallest(now)
	p.stored(8, 30*time.Millisecond, now)
	if after := p.smallest(now); after != before {
		t.Fatalf("the smallest batch went from %d to %d", before, after)
	}
}

func TestNoBatchFollowsOneThatFailedUntilARestIsOver(t *testing.T) {
	var p payoff
	now := time.Now()
	p.failed(now)
	if during, after := p.smallest(now), p.smallest(now.Add(lastRest)); during <= maxBatch || after > sureBatch {
		t.Fatalf("the smallest batch is %d during the rest, and %d after it", during, after)
	}
}

func TestALargeCrowdIsGroupedAgainAfterAFailure(t *testing.T) {
	var p payoff
	now := time.Now()
	p.failed(now)
	if share := simulate(&p, &now, costs{300 * us, 1000 * us, 20 * us}, 400); share < 0.95 {
		t.Fatalf("only %.2f of the time went to batches", share)
	}
}
