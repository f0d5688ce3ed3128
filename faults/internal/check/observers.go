package check

import (
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

// checkObservers requires that what any watcher or projection saw is a prefix of
// the log, and in the end all of it.
func (c *checker) checkObservers() {
	whole := make([]history.Chain, 1, len(c.Log)+1)
	for i, event := range c.Log {
		whole = append(whole, whole[i].Add(event))
	}
	// An observer that has gone wrong stays wrong, so it is named once.
	wrong := map[[2]string]bool{}
	for _, line := range c.History {
		if line.Views != nil {
			c.checkViews(*line.Views)
		}
		p := line.Progress
		if p == nil || wrong[[2]string{p.Observer, p.Session}] {
			continue
		}
		chains := whole
		if p.Session != "" {
			chains = c.session(p.Session).chains
		}
		switch length := len(chains) - 1; {
		case p.Events > length || chains[p.Events] != p.Chain:
			wrong[[2]string{p.Observer, p.Session}] = true
			c.violate(ObserversAgree, "the first %d events of the %s %s are not the log's", p.Events, p.Observer, p.Session)
		case p.Final && p.Events < length:
			c.violate(ObserversAgree, "the %s %s stopped after %d of %d events", p.Observer, p.Session, p.Events, length)
		case p.Final:
			c.Counts[Observers]++
		}
	}
}

func (c *checker) checkViews(views history.Views) {
	sessions := len(c.sessions)
	if c.sessions[fsm.NamespaceID] != nil {
		sessions--
	}
	if len(views.Sessions) != sessions || views.Pending != 0 {
		c.violate(ObserversAgree, "%s lists %d of %d sessions, and %d pending requests", views.Host, len(views.Sessions), sessions, views.Pending)
	}
	for _, listed := range views.Sessions {
		if s := c.session(listed.ID); listed.Version != s.version || listed.Mode != s.mode || listed.Model != s.model {
			c.violate(ObserversAgree, "%s lists %s at version %d with %s and %s, not %d with %s and %s",
				views.Host, listed.ID, listed.Version, listed.Mode, listed.Model, s.version, s.mode, s.model)
		}
	}
}
