package check

import (
	"time"

	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

// session is what the log says of one session.
type session struct {
	version      uint64
	updated      time.Time
	mode, model  string
	epoch        uint64
	live, inWard bool
	requests     map[string]*request
	// chains[n] identifies the first n events.
	chains []history.Chain
	// commits are the commands that were recorded, in the log's order.
	commits []*command
	// keys holds, for each idempotency key, how many keyed commits preceded it.
	keys  map[string]int
	keyed int
}

type request struct {
	fsm.Request
	verdict    string
	allowed    bool
	option     string
	approvers  []fsm.Actor
	releasedIn uint64
}

func (c *checker) session(id string) *session {
	if c.sessions[id] == nil {
		c.sessions[id] = &session{requests: map[string]*request{}, chains: []history.Chain{{}}, keys: map[string]int{}}
	}
	return c.sessions[id]
}

// request returns a request, or a blank one if the log has none.
func (s *session) request(id string) *request {
	if r := s.requests[id]; r != nil {
		return r
	}
	return &request{}
}

// replayLog checks what can be told from the log alone.
func (c *checker) replayLog() {
	var facts []history.Fact
	for _, event := range c.Log {
		s := c.session(event.Session)
		if event.Version != s.version+1 || event.Time.Before(s.updated) || event.Actor.Kind == "" || event.Actor.ID == "" {
			c.violate(WellFormed, "%s: version %d at %v by %q follows version %d at %v",
				event.Session, event.Version, event.Time, event.Actor, s.version, s.updated)
		}
		s.version, s.updated = event.Version, event.Time
		s.chains = append(s.chains, s.chains[len(s.chains)-1].Add(event))
		c.replay(s, event)
		facts = append(facts, history.FactOf(event))
		if event.Last {
			c.attribute(s, event, facts)
			facts = nil
		}
	}
	c.Counts[Events] = len(c.Log)
	for id, s := range c.sessions {
		if s.live {
			c.violate(NoOrphan, "%s is still attached in epoch %d", id, s.epoch)
		}
		for _, r := range s.requests {
			if r.verdict == "" {
				c.violate(NoOrphan, "%s %s is still pending", id, r.ID)
			}
		}
	}
}

func (c *checker) replay(s *session, event fsm.Event) {
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		if s.requests[data.ID] != nil {
			c.violate(NothingDoubled, "%s has two requests %s", event.Session, data.ID)
		}
		s.requests[data.ID] = &request{Request: data.Request}
		c.Counts[Requests]++
	case fsm.SessionInitialized:
		s.inWard = data.Labels[history.Ward] != ""
	case fsm.PermissionApproved:
		r := s.request(data.Permission)
		r.approvers = append(r.approvers, event.Actor)
	case fsm.PermissionResolved:
		c.resolve(s.request(data.Permission), event, data.Resolution)
	case fsm.PermissionReleased:
		r := s.request(data.Permission)
		if !s.live || data.Epoch != s.epoch || r.Epoch != s.epoch || r.verdict == "" || r.releasedIn != 0 {
			c.violate(OwnerOnly, "%s %s of epoch %d was released in epoch %d at version %d; the link had epoch %d, live %t",
				event.Session, data.Permission, r.Epoch, data.Epoch, event.Version, s.epoch, s.live)
		}
		r.releasedIn = data.Epoch
	case fsm.AgentAttached:
		if s.live {
			c.Counts[Takeovers]++
		}
		s.epoch, s.live = data.Epoch, true
	case fsm.AgentDetached:
		s.live = false
		if event.Actor.Kind == fsm.ActorHost {
			c.Counts[Lapses]++
		}
	case fsm.ModeChanged:
		s.mode = data.Mode
	case fsm.ModelChanged:
		s.model = data.Model
	case fsm.TurnStarted:
		if s.mode == history.WideMode {
			c.violate(NoWidening, "%s started a turn in mode %s at version %d", event.Session, s.mode, event.Version)
		}
	}
}

func (c *checker) resolve(r *request, event fsm.Event, resolution fsm.Resolution) {
	verdict := history.Verdict(resolution)
	if r.verdict != "" {
		c.violate(OneWinner, "%s %s was %s, and then %s", event.Session, r.ID, r.verdict, verdict)
		return
	}
	r.verdict, r.allowed, r.option = verdict, resolution.Allowed(), resolution.Option
	if r.allowed {
		c.checkApprovals(r, event)
	}
	switch {
	case resolution.Outcome == fsm.Expired:
		c.Counts[Expired]++
	case resolution.Outcome == fsm.Abandoned:
		c.Counts[Abandoned]++
	case resolution.Via == fsm.ViaAnswer && !r.Deadline.IsZero() && !event.Time.Before(r.Deadline):
		c.violate(NoLateAnswer, "%s %s was due at %v, and %s", event.Session, r.ID, r.Deadline, verdict)
	}
}

// attribute gives a commit, which ends with an event, to the command that made it.
func (c *checker) attribute(s *session, last fsm.Event, facts []history.Fact) {
	switch by := c.byID[last.Trace]; {
	case by == nil || by.Session != last.Session:
		c.violate(NothingInvented, "%s version %d is by %q, which nobody sent", last.Session, last.Version, last.Trace)
	case by.recorded != nil:
		c.violate(NothingDoubled, "%s is in %s at versions %d and %d", by.ID, last.Session, by.recorded[0].Version, facts[0].Version)
	default:
		by.recorded, s.commits = facts, append(s.commits, by)
	}
	if key := last.Note.Key; key != "" {
		if earlier, used := s.keys[key]; used && s.keyed-earlier <= fsm.MaxRemembered {
			c.violate(NothingDoubled, "the key %s is in %s again at version %d", key, last.Session, last.Version)
		}
		s.keys[key] = s.keyed
		s.keyed++
	}
}
