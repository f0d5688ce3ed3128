package audit

import (
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

// progress is how far a request has come.
type progress struct {
	permission string
	// version is that of the last event about it.
	version uint64
	settled bool
	// untold says that the link or hook which raised it may still tell its agent the outcome.
	untold, hooked bool
}

func raised(request fsm.Request, version uint64) progress {
	hooked := request.Hook.Step != ""
	// The id would otherwise keep its whole commit in memory.
	return progress{permission: strings.Clone(request.ID), version: version, untold: request.Epoch != 0 || hooked, hooked: hooked}
}

// ended reports whether no later event can be about the request.
func (p progress) ended() bool { return p.settled && !p.untold }

// change is what an event does to a session's open requests.
type change struct {
	// permission is empty if the change is to all of them.
	permission     string
	version        uint64
	settles, tells bool
	// withdraws says that the request ends with no answer, so that a hook has none to tell.
	withdraws bool
}

func changeBy(event fsm.Event) (c change, changes bool) {
	c.version = event.Version
	switch data := event.Data.(type) {
	case fsm.PermissionApproved:
		c.permission = data.Permission
	case fsm.PermissionResolved:
		c.permission, c.settles = data.Permission, true
		c.withdraws = data.Outcome == fsm.Cancelled || data.Outcome == fsm.Abandoned
	case fsm.AnswerUnused:
		c.permission, c.tells = data.Permission, true
	case fsm.PermissionReleased:
		c.permission, c.tells = data.Permission, true
	case fsm.AgentAttached:
		c.tells = !data.Continued
	case fsm.AgentDetached:
		c.tells = true
	}
	return c, c.permission != "" || c.tells
}

// take reports whether a change is about the request, and new to it.
func (p *progress) take(c change) bool {
	if c.permission != "" && c.permission != p.permission || c.version <= p.version {
		return false
	}
	told := c.tells || c.withdraws && p.hooked
	p.version, p.settled, p.untold = c.version, p.settled || c.settles, p.untold && !told
	return true
}
