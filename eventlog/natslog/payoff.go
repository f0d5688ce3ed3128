package natslog

import "time"

const (
	// minBatch is the smallest batch that is ever tried.
	minBatch = 3
	// From sureBatch on, a batch is tried without first timing appends by themselves.
	// That would take a sync for each of a large crowd.
	sureBatch = 20
	// Before smaller ones are tried, and again every retime, timedAppends go by themselves.
	timedAppends = 24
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
// Each append or batch is charged the time since the one before it ended, or since its
// own start if that is later. Waiting behind others then counts for nothing, and waiting
// for a batch to fill counts against it.
type payoff struct {
	ended time.Time // of the latest append or batch

	alone time.Duration // the recent charge of an append by itself
	// samples is how many appends that mean is over, and timed how many are new.
	samples, timed int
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

// owed returns the charge so far of what began at start.
func (p *payoff) owed(start, now time.Time) time.Duration {
	return min(now.Sub(start), now.Sub(p.ended))
}

// charge notes the end of what began at start, and returns its charge.
func (p *payoff) charge(start, now time.Time) time.Duration {
	took := p.owed(start, now)
	p.ended = now
	return took
}

// appended notes an append that was stored by itself, among others.
func (p *payoff) appended(took time.Duration, now time.Time) {
	// Replies come in bunches, so that one is charged for all. Only a plain mean evens that out.
	p.samples = min(p.samples+1, timedAppends)
	p.alone += (took - p.alone) / time.Duration(p.samples)
	p.timed++
	if p.timed == timedAppends {
		p.timed, p.timedUntil = 0, now.Add(retime)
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
