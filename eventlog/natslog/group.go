package natslog

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// A batch closes at either of these. The server allows 1,000 messages.
	maxBatch      = 400
	maxBatchBytes = 4 << 20
	// maxBatches are in flight, so that one fills while another is written.
	maxBatches = 2
	// After a conflict, waryBatches are screened before they are sent.
	waryBatches = 8
	// linger is how long a batch waits for its next member.
	linger = time.Millisecond
)

// group is group commit. A single server syncs its disk for each publish, but
// from 2.15 only once for an atomic batch, so under load the appends of many
// sessions go as one. The server acknowledges a batch after that sync. A cluster
// shares its syncs anyway, but a batch still saves it rounds of consensus, and replies.
//
// A batch is only a first attempt. Whoever it does not store goes on by itself
// and learns its own fate.
type group struct {
	client *client
	stream string
	wake   chan struct{}
	draft  draft // the front of the queue; only run touches it

	mu       sync.Mutex
	load     int // appends in their first attempt
	peak     int // how many of them the next batch can expect
	grouping bool
	queue    []*member
	sending  int // batches in flight
	wary     int // batches still to be screened for conflicts
	// trip is how long the last batch was in flight.
	trip   time.Duration
	payoff payoff
}

// member is an append that waits for its batch.
type member struct {
	write *write
	start time.Time
	done  chan outcome
	// drafted is set, under the group's lock, before it is sent ahead of its batch. A server
	// that knows no batches stores it then.
	drafted bool
}

// outcome is a member's sequence, or 0 if it has to go by itself.
type outcome struct {
	seq uint64
	// As in [write].
	unsure, unanswered bool
}

func newGroup(c *client, stream string) *group {
	g := &group{client: c, stream: stream, wake: make(chan struct{}, 1)}
	c.running.Go(g.run)
	return g
}

// publish makes a write's first attempt, in a batch or by itself.
func (g *group) publish(c *call, w *write) (uint64, error) {
	m := g.enter(w, time.Now())
	defer g.leave()
	if m == nil {
		return g.publishAlone(c, w)
	}

	var result outcome
	select {
	case result = <-m.done:
	case <-c.ctx.Done():
		result = g.withdraw(m)
	case <-c.life.Done():
		result = g.withdraw(m)
	}
	if result.seq != 0 {
		return result.seq, nil
	}
	w.unsure, w.unanswered = result.unsure, result.unanswered
	if c.stopped() != nil {
		return 0, errNoReply
	}
	return g.publishAlone(c, w)
}

// publishAlone makes and times an attempt outside a batch. With too few beside it, that says
// nothing of what a batch would save, since a cluster overlaps them. Nor does a wait behind one.
func (g *group) publishAlone(c *call, w *write) (uint64, error) {
	g.mu.Lock()
	joined, load, behindBatch := g.payoff.join(time.Now()), g.load, g.sending > 0
	g.mu.Unlock()

	seq, err := c.publish(w)

	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	took := g.payoff.leave(joined, now)
	if err == nil && !behindBatch && max(load, g.load) >= minBatch {
		g.payoff.appended(took, now)
	}
	return seq, err
}

// enter counts an append, and queues it if appends are being grouped.
func (g *group) enter(w *write, now time.Time) *member {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.load++
	if !g.grouping && min(g.load, maxBatch) < g.payoff.smallest(now) {
		return nil
	}
	g.grouping, g.peak = true, max(g.peak, g.load)
	m := &member{write: w, start: now, done: make(chan outcome, 1)}
	g.queue = append(g.queue, m)
	if len(g.queue) == 1 || len(g.queue) == g.target(now) {
		g.signal()
	}
	return m
}

func (g *group) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.load--
}

// withdraw takes a member out of the queue, unless it has left with its batch.
func (g *group) withdraw(m *member) outcome {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.queue, m)
	if i >= 0 {
		g.queue = slices.Delete(g.queue, i, i+1)
	}
	return outcome{unsure: i < 0 || m.drafted}
}

func (g *group) signal() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

// target is the size at which a batch goes without waiting for more.
func (g *group) target(now time.Time) int {
	size := g.peak
	if size > maxBatch {
		size /= maxBatches
	}
	return min(max(size, g.payoff.smallest(now)), maxBatch)
}

// run sends a batch whenever one is full, has stopped growing, or is overdue.
func (g *group) run() {
	timer := time.NewTimer(linger)
	defer timer.Stop()
	for queued := 0; ; {
		var lingered bool
		select {
		case <-g.wake:
		case <-timer.C:
			lingered = true
		case <-g.client.life.Done():
			g.draft.drop(g.client)
			return
		}
		connected := g.client.nc.IsConnected()
		g.mu.Lock()
		if !connected {
			g.disband() // By itself, an append knows that it was never sent.
		}
		now := time.Now()
		g.dispatch(lingered && (len(g.queue) == queued || g.overdue(now)), now)
		queued = len(g.queue)
		if queued > 0 && g.sending == 0 {
			timer.Reset(linger)
		} else {
			timer.Stop()
		}
		stale := !g.draft.begins(g.queue)
		opener := g.opener(stale)
		g.mu.Unlock()
		if stale {
			g.draft.drop(g.client)
		}
		if opener != nil {
			_ = g.draft.extend(g.client, opener) // The server will refuse the batch for the gap.
		}
	}
}

// opener returns the member to send ahead of the next batch, if the server has no other
// batch to work on. To send more than the first gains nothing.
func (g *group) opener(stale bool) *member {
	drafted := len(g.draft.members) > 0 && !stale
	if drafted || len(g.queue) == 0 || g.sending > 0 || g.wary > 0 {
		return nil
	}
	g.queue[0].drafted = true
	return g.queue[0]
}

// overdue reports whether the server has been kept waiting for as long as a batch takes.
// Where appends come at their own pace, and not as others end, a batch never stops growing.
func (g *group) overdue(now time.Time) bool {
	return len(g.queue) > 0 && g.payoff.owed(g.queue[0].start, now) > g.trip
}

func (g *group) dispatch(stalled bool, now time.Time) {
	for g.sending < maxBatches && len(g.queue) >= g.target(now) {
		g.launch()
	}
	switch smallest := g.payoff.smallest(now); {
	case !stalled || g.sending > 0:
	case len(g.queue) >= smallest:
		g.peak = g.load
		g.launch()
	case g.load > len(g.queue) && g.load > smallest && len(g.queue) > 0:
		// Appends that went by themselves are about to return and fill the batch.
	default:
		if len(g.queue) > 0 {
			g.payoff.unfilled(g.payoff.owed(g.queue[0].start, now), now)
		}
		g.disband()
	}
}

// disband stops grouping, and sends those in the queue on by themselves.
func (g *group) disband() {
	for _, m := range g.queue {
		m.done <- outcome{unsure: m.drafted}
	}
	g.queue, g.grouping, g.peak = nil, false, 0
}

// launch sends the front of the queue as one batch.
func (g *group) launch() {
	size := 0
	for bytes := 0; size < min(len(g.queue), maxBatch) && bytes < maxBatchBytes; size++ {
		bytes += len(g.queue[size].write.msg.Data)
	}
	b := &batch{call: g.client.begin(context.Background()), stream: g.stream, members: g.queue[:size:size], draft: g.draft}
	g.queue, g.draft = g.queue[size:], draft{}
	g.sending++
	start, screen := b.members[0].start, g.wary > 0
	g.client.running.Go(func() {
		sent := time.Now()
		first, err := b.store(screen)
		g.judge(b, start, sent, err == nil)
		b.finish(first, err)
	})
}

// judge decides whether to go on grouping, after a batch that began to fill at start.
func (g *group) judge(b *batch, start, sent time.Time, stored bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sending--
	g.wary = max(g.wary-1, 0)
	if b.conflicted {
		g.wary = waryBatches
	}
	g.signal()
	now := time.Now()
	g.trip = now.Sub(sent)
	took := g.payoff.charge(start, now)
	if stored {
		g.payoff.stored(len(b.members), took, now)
	} else {
		g.payoff.failed(now)
	}
	if min(g.load, maxBatch) < g.payoff.smallest(now) {
		g.disband()
	}
}
