package natslog

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// minBatch is the least number of appends that repays a batch, which costs
	// the server several writes to disk of its own.
	minBatch = 20
	// A batch closes at either of these. The server allows 1,000 messages.
	maxBatch      = 400
	maxBatchBytes = 4 << 20
	// maxBatches are in flight, so that one fills while another is written.
	maxBatches = 2
	// After a conflict, waryBatches are screened before they are sent.
	waryBatches = 8
	// linger is how long a batch waits for its next member.
	linger = time.Millisecond
	// After a batch that did not pay, grouping rests for a time that doubles
	// between these, and halves again with each batch that does.
	firstRest = 2 * time.Millisecond
	lastRest  = 2 * time.Second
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

	mu       sync.Mutex
	load     int // appends in their first attempt
	peak     int // how many of them the next batch can expect
	grouping bool
	queue    []*member
	sending  int // batches in flight
	wary     int // batches still to be screened for conflicts
	// soloCost is the recent time per commit of appends that went by themselves.
	soloCost  time.Duration
	rest      time.Duration
	restUntil time.Time
}

// member is an append that waits for its batch.
type member struct {
	write *write
	done  chan outcome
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
	start := time.Now()
	m, load := g.enter(w, start)
	var cost time.Duration
	defer func() { g.leave(cost) }()
	if m == nil {
		seq, err := c.publish(w)
		if err == nil && load >= minBatch/2 {
			cost = time.Since(start) / time.Duration(load)
		}
		return seq, err
	}

	var result outcome
	select {
	case result = <-m.done:
	case <-c.ctx.Done():
		result.unsure = !g.withdraw(m)
	case <-c.life.Done():
		result.unsure = !g.withdraw(m)
	}
	if result.seq != 0 {
		return result.seq, nil
	}
	w.unsure, w.unanswered = result.unsure, result.unanswered
	if c.stopped() != nil {
		return 0, errNoReply
	}
	return c.publish(w)
}

// enter counts an append, and queues it if appends are being grouped.
func (g *group) enter(w *write, now time.Time) (m *member, load int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.load++
	if !g.grouping && (g.load <= minBatch || now.Before(g.restUntil)) {
		return nil, g.load
	}
	g.grouping, g.peak = true, max(g.peak, g.load)
	m = &member{write: w, done: make(chan outcome, 1)}
	g.queue = append(g.queue, m)
	if len(g.queue) == 1 || len(g.queue) == g.target() {
		g.signal()
	}
	return m, g.load
}

func (g *group) leave(cost time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.load--
	if g.soloCost == 0 {
		g.soloCost = cost
	} else if cost > 0 {
		g.soloCost += (cost - g.soloCost) / 32
	}
}

// withdraw takes a member out of the queue, and reports whether it was there.
func (g *group) withdraw(m *member) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.queue, m)
	if i >= 0 {
		g.queue = slices.Delete(g.queue, i, i+1)
	}
	return i >= 0
}

func (g *group) signal() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

// target is the size at which a batch goes without waiting for more.
func (g *group) target() int {
	if g.peak > maxBatch {
		return min(g.peak/maxBatches, maxBatch)
	}
	return max(g.peak, minBatch)
}

// run sends a batch whenever one is full or has stopped growing.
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
			return
		}
		g.mu.Lock()
		g.dispatch(lingered && len(g.queue) == queued)
		queued = len(g.queue)
		if queued > 0 && g.sending == 0 {
			timer.Reset(linger)
		} else {
			timer.Stop()
		}
		g.mu.Unlock()
	}
}

func (g *group) dispatch(stalled bool) {
	for g.sending < maxBatches && len(g.queue) >= g.target() {
		g.launch()
	}
	switch {
	case !stalled || g.sending > 0:
	case len(g.queue) >= minBatch:
		g.peak = g.load
		g.launch()
	case g.load-len(g.queue) > 0 && g.load > minBatch && len(g.queue) > 0:
		// Appends that went by themselves are about to return and fill the batch.
	default:
		g.disband()
	}
}

// disband stops grouping, and sends those in the queue on by themselves.
func (g *group) disband() {
	for _, m := range g.queue {
		m.done <- outcome{}
	}
	g.queue, g.grouping, g.peak = nil, false, 0
}

// launch sends the front of the queue as one batch.
func (g *group) launch() {
	size := 0
	for bytes := 0; size < min(len(g.queue), maxBatch) && bytes < maxBatchBytes; size++ {
		bytes += len(g.queue[size].write.msg.Data)
	}
	members := g.queue[:size:size]
	g.queue = g.queue[size:]
	g.sending++
	load, screen := g.load, g.wary > 0
	g.client.running.Go(func() {
		start := time.Now()
		b := batch{call: g.client.begin(context.Background()), stream: g.stream, members: members}
		first, err := b.store(screen)
		g.judge(err == nil, b.conflicted, time.Since(start)/time.Duration(max(load, size)))
		b.finish(first, err)
	})
}

// judge decides after a batch whether to go on grouping. It does not pay when
// batches fail, or on a server that does not sync each publish.
func (g *group) judge(stored, conflicted bool, cost time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sending--
	g.wary = max(g.wary-1, 0)
	if conflicted {
		g.wary = waryBatches
	}
	g.signal()
	if stored && (g.soloCost == 0 || cost < g.soloCost) {
		g.rest /= 2
		return
	}
	g.rest = min(max(2*g.rest, firstRest), lastRest)
	if stored && g.rest == firstRest {
		return // one slow batch proves nothing
	}
	g.restUntil = time.Now().Add(g.rest)
	g.disband()
}
