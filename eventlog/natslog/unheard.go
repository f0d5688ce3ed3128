package natslog

import (
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
)

// The checks of an ear come in rounds. Each asks for the head and, if that has moved,
// for the sessions that are due: about checksPerSecond of them, but each about
// once in longestUnchecked at least. After any sign of trouble all are due.
const (
	checkRound       = 4 * time.Second
	checksPerSecond  = 8
	longestUnchecked = 30 * time.Second
)

// checker finds the commits that an ear has not heard. The server republishes at most
// once, and not at all across a broken route or a change of leader. A receiver sees such
// a gap by the next commit, but a session's last one has no next.
type checker struct {
	log *Log
	ear *ear

	leader   string
	troubled bool
}

func (c *checker) run() {
	client := c.log.client
	round := time.NewTimer(checkRound)
	defer round.Stop()
	for reconnected := client.reconnected(); ; round.Reset(checkRound) {
		select {
		case <-round.C:
		case <-reconnected:
			reconnected, c.troubled = client.reconnected(), true
		case <-client.life.Done():
			return
		}
		if c.ear.inUse() {
			c.troubled = c.check() != nil
		}
	}
}

func (c *checker) check() error {
	call := c.log.client.begin(c.log.client.life)
	info, err := c.log.describe(call)
	if err != nil {
		return err
	}
	leader := info.Cluster.Leader + info.Cluster.LeaderSince
	all := c.troubled || call.waits > 0 || leader != c.leader
	c.leader = leader
	head := info.State.LastSeq

	gets, ctx := errgroup.WithContext(c.log.client.life)
	gets.SetLimit(maxGets)
	for s, told := range c.ear.due(head, all) {
		gets.Go(func() error {
			next, err := c.log.client.begin(ctx).get(c.log.names.logStream, getRequest{Seq: told + 1, NextFor: c.log.names.subject(s.session)})
			if err == nil {
				c.ear.settle(s, head, next.seq)
			}
			return err
		})
	}
	return gets.Wait()
}

func (e *ear) inUse() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.sessions) > 0
}

// due returns the sessions to check, each with the sequence to look past.
func (e *ear) due(head uint64, all bool) map[*listening]uint64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	between := min(time.Duration(len(e.sessions))*time.Second/checksPerSecond, longestUnchecked)
	due := map[*listening]uint64{}
	for _, s := range e.sessions {
		if s.told >= head || !all && now.Before(s.due) {
			continue
		}
		s.due = now.Add(between*7/8 + rand.N(between/8))
		if s.told > 0 {
			due[s] = s.told
			continue
		}
		// Only the receivers know how far they have read.
		s.alert()
		s.told = head
	}
	return due
}

// settle takes the sequence of the commit that a check has found, or 0.
func (e *ear) settle(s *listening, head, found uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if found > s.told {
		s.alert()
	}
	// Each stretch is searched twice, in case a leader that was just deposed has answered.
	s.told, s.checked = max(s.told, found, s.checked), head
}
