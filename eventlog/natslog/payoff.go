package natslog

import (
	"slices"
	"time"
)

const (
	// minBatch is the smallest batch that is ever tried.
	minBatch = 3
	// From sureBatch on, a batch is tried without first timing appends by themselves.
	// That would take a sync for each of a large crowd.
	sureBatch = 20
	// Before smaller ones are tried, and again every retime, some rounds of appends go by
	// themselves. The fastest round counts, since a stall would make any batch look good.
	timedRounds  = 3
	roundAppends = 16
	retime       = 2 * time.Second
	// Batches may lose the time of debtAppends before they are given up, and can save up
	// that of creditAppends against a stall that is no fault of theirs.
	debtAppends   = 8
	creditAppends = 128
	// A size that did not pay rests for a time that doubles between these, and
	// halves again whenever batches have saved up all that they can.
	firstRest = 2 * time.Millisecond
	lastRest  = 2 * time.Second
)

// payoff finds the smallest batch that is faster than its appends by themselves. That
// depends on what a client cannot see: whether the server syncs, where it stages
// batches, and how fast its disk is. So it times both.
//
// Appends that go by themselves share the time that passes equally. A batch is charged the
// time since whatever ended before it, or since its own start if that is later. Waiting
// behind others then counts for nothing, and waiting for it to fill counts against it.
type payoff struct {
	ended time.Time // of the latest append or batch

	// share is what an append would have been charged by sharedUntil if it had always
	// been among those that go by themselves, of which there are sharers.
	share       time.Duration
	sharedUntil time.Time
	sharers     int

	alone  time.Duration // the charge of an append by itself
	rounds [timedRounds]time.Duration
	round  time.Duration // the charges of the round under way
	timed  uint64
	// timedUntil is when alone is too old to judge small batches by.
	timedUntil time.Time

	credit time.Duration // what recent batches have saved
	// Until restUntil, batches below restBelow are not tried.
	restBelow int
	restUntil time.Time
	rest      time.Duration
}

// smallest returns the size from which a batch is worth a try.
func (p *payoff) smallest(now time.Time) int {
	size := minBatch
	if !now.Before(p.timedUntil) {
		size = sureBatch
	}
	if now.Before(p.restUntil) {
		size = max(size, p.restBelow)
	}
	return size
}

// owed returns the charge so far of a batch that began at start.
func (p *payoff) owed(start, now time.Time) time.Duration {
	return min(now.Sub(start), now.Sub(p.ended))
}

// charge notes the end of a batch that began at start, and returns its charge.
func (p *payoff) charge(start, now time.Time) time.Duration {
	took := p.owed(start, now)
	p.ended = now
	return took
}

// join notes the start of an append by itself, and returns what to give to leave.
func (p *payoff) join(now time.Time) (share time.Duration) {
	p.shareOut(now)
	p.sharers++
	return p.share
}

// leave notes the end of an append by itself, and returns its charge.
func (p *payoff) leave(joined time.Duration, now time.Time) time.Duration {
	p.shareOut(now)
	p.sharers--
	p.ended = now
	return p.share - joined
}

func (p *payoff) shareOut(now time.Time) {
	if p.sharers > 0 {
		p.share += now.Sub(p.sharedUntil) / time.Duration(p.sharers)
	}
	p.sharedUntil = now
}

// appended notes the charge of an append that was stored by itself, among others.
func (p *payoff) appended(took time.Duration, now time.Time) {
	p.round += took
	p.timed++
	if p.timed%roundAppends != 0 {
		return
	}
	done := p.timed / roundAppends
	p.rounds[(done-1)%timedRounds] = p.round / roundAppends
	p.round = 0
	p.alone = slices.Min(p.rounds[:min(done, timedRounds)])
	if done%timedRounds == 0 {
		p.timedUntil = now.Add(retime)
	}
}

// stored notes a batch that was stored.
func (p *payoff) stored(size int, took time.Duration, now time.Time) {
	p.credit += time.Duration(size)*p.alone - took
	p.settle(size, took, now)
}

// unfilled notes a wait for a batch that never had enough members.
func (p *payoff) unfilled(took time.Duration, now time.Time) {
	p.credit -= took
	p.settle(p.smallest(now), took, now)
}

func (p *payoff) settle(size int, took time.Duration, now time.Time) {
	switch {
	case p.alone <= 0:
		p.credit = 0 // There is nothing to compare with yet.
	case p.credit >= creditAppends*p.alone:
		p.credit = creditAppends * p.alone
		p.rest /= 2
	case p.credit < -debtAppends*p.alone:
		// A larger batch takes no less time, so it needs at least this many members.
		even := int(took / p.alone)
		p.restSizes(max(even, size+size/4)+1, now)
	}
}

// failed notes a batch that was not stored. Nothing suggests that a larger one would be.
func (p *payoff) failed(now time.Time) { p.restSizes(maxBatch+1, now) }

func (p *payoff) restSizes(below int, now time.Time) {
	p.rest = min(max(2*p.rest, firstRest), lastRest)
	p.credit, p.restBelow, p.restUntil = 0, below, now.Add(p.rest)
}
