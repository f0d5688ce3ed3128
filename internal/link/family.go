package link

import (
	"context"

	"github.com/turnstile/turnstile/fsm"
)

// maxAncestors bounds a chain of sub-agents, which an agent could make a ring.
const maxAncestors = 16

// parentage is what a fork or a sub-agent knows of a parent that this host holds.
type parentage struct {
	// state is the parent's forecast, and recorded is closed once the facts that it had
	// queued have left its queue.
	state    fsm.State
	recorded <-chan struct{}
}

// parentage returns nil if the host does not hold the session. It locks one link at a time.
func (l *Link) parentage(session string, ancestors int) *parentage {
	parent := l.owner.find(session)
	if parent == nil || parent == l {
		return nil
	}
	parent.followParent(ancestors + 1)
	parent.mu.Lock()
	defer parent.mu.Unlock()
	if parent.attachment.Command == nil {
		return nil
	}
	parent.queue.unspill()
	p := &parentage{state: parent.forecast()}
	if facts := parent.queue.facts; len(facts) > 0 {
		p.recorded = facts[len(facts)-1].left
	}
	return p
}

// followParent has a sub-agent's session catch up with its parent, or it would be
// answered by a mode or a policy that its parent has left. It needs no lock.
func (l *Link) followParent(ancestors int) {
	l.mu.Lock()
	terms := l.terms()
	l.mu.Unlock()
	if !terms.Subagent || ancestors > maxAncestors {
		return
	}
	parent := l.parentage(terms.Parent, ancestors)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost == nil && !l.queue.full() {
		f := l.forAgent(fsm.Inherit{Parent: terms.Parent, Permissions: !l.reportsMode})
		f.parent = parent
		l.enqueue(f)
	}
}

// await waits for the parent's queued facts, which may hold a narrowing.
func (p *parentage) await(ctx context.Context) error {
	if p == nil || p.recorded == nil {
		return nil
	}
	select {
	case <-p.recorded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
