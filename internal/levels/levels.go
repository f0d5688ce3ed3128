// Package levels chooses between modes by the ladder of [fsm.Level], for the modes that
// only a proxy knows: those in a message, and those of a turn. It is as pure as fsm, and
// apart from it only to stay out of the public API.
package levels

import "github.com/turnstile/turnstile/fsm"

// Bound returns the mode that a sub-agent may stay in: its own, unless an ancestor's is
// narrower. Of ancestors that are as narrow, the first counts.
func Bound(own fsm.Mode, ancestors []fsm.Mode) fsm.Mode {
	for _, ancestor := range ancestors {
		if ancestor.Level.Compare(own.Level) < 0 {
			own = ancestor
		}
	}
	return own
}

// Reached returns the mode that an answer is judged by if it switches to several, which
// is the widest. Without any it is the zero Mode.
func Reached(switches []fsm.Mode) (widest fsm.Mode) {
	for _, mode := range switches {
		if widest.ID == "" || mode.Level.Compare(widest.Level) > 0 {
			widest = mode
		}
	}
	return widest
}

// MayWiden reports whether a change could give the agent more. One to an unknown level always could.
func MayWiden(from, to fsm.Level) bool { return !to.Known() || from.Compare(to) < 0 }

// GivesWay reports whether a turn whose own mode was refused may run in the session's. A
// mode of unknown level may be the narrower of the two, so its turn is refused with it.
func GivesWay(refused fsm.Level) bool { return refused.Known() }
