package projections

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/inbox"
)

// Damage is where a session's history stops being readable.
type Damage struct {
	// Session is empty if its id is unreadable too.
	Session  string            `json:"session,omitempty"`
	Position eventlog.Position `json:"position"`
	Cause    string            `json:"cause"`
}

// Damaged returns the sessions that [Config.IsolateDamaged] has set aside so far, in
// the log's order.
func (r *Runner) Damaged() []Damage {
	r.applying.Lock()
	defer r.applying.Unlock()
	return slices.SortedFunc(maps.Values(r.damaged), func(a, b Damage) int { return cmp.Compare(a.Position, b.Position) })
}

// passOver reports whether the runner goes on past damage, and if so notes it.
func (r *Runner) passOver(session string, position eventlog.Position, err error) bool {
	if !r.config.SkipDamaged && !r.config.IsolateDamaged {
		return false
	}
	r.report(err)
	cause := strings.TrimPrefix(err.Error(), eventlog.ErrCorrupt.Error()+": ")
	if damage, ok := errors.AsType[*eventlog.CorruptError](err); ok && damage.Cause != nil {
		cause = damage.Cause.Error()
	}
	r.applying.Lock()
	defer r.applying.Unlock()
	_, known := r.damaged[session]
	if !r.config.IsolateDamaged {
		r.skipped = true
	} else if !known {
		session = strings.Clone(session)
		r.damaged[session] = Damage{Session: session, Position: position, Cause: cause}
	}
	return true
}

// hidesDamage reports whether a checkpoint would keep the next runner from meeting
// damage that it must know of. It needs the lock.
func (r *Runner) hidesDamage(m *member) bool {
	switch m.Projection.(type) {
	case *Sessions, *Inbox, *inbox.Queue:
		// Hosts resume their lists from these, whoever wrote them.
		return r.skipped || len(r.damaged) > 0
	}
	return len(r.damaged) > 0
}
