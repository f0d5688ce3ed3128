package verify

import (
	"fmt"
	"strings"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
)

// history is what the checks remember of a session.
type history struct {
	version uint64
	time    time.Time
	pending map[string]bool
	erased  bool
	// unpurged says that there were commits before the tombstone.
	unpurged bool
	// holed says that events are lost, and excused that the next gap is that loss.
	holed, excused bool
}

// follow takes the session's next event, and returns what is wrong with it.
func (p *history) follow(event fsm.Event) (faults []string) {
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	if codec.CheckOrder(event, p.version) != nil && !p.excused {
		p.holed = true
		fault("version %d follows version %d", event.Version, p.version)
	}
	if event.Time.Before(p.time) {
		fault("version %d is dated before version %d", event.Version, p.version)
	}
	if p.erased {
		fault("version %d follows the session's erasure", event.Version)
	}
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		if p.pending[data.ID] {
			fault("version %d raises request %q, which is already pending", event.Version, data.ID)
		} else if p.pending == nil {
			p.pending = map[string]bool{}
		}
		p.pending[strings.Clone(data.ID)] = true
	case fsm.PermissionResolved:
		if !p.pending[data.Permission] && !p.holed {
			fault("version %d settles request %q, which was settled before or never raised", event.Version, data.Permission)
		}
		delete(p.pending, data.Permission)
		if len(p.pending) == 0 {
			p.pending = nil
		}
	case fsm.SessionErased:
		p.unpurged = p.version > 0 || p.holed
		p.erased, p.holed, p.pending = true, false, nil
	}
	p.version, p.time, p.excused = event.Version, event.Time, false
	return faults
}
