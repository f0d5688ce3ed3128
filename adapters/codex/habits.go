package codex

import (
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/levels"
)

// habits tells a client's new picks from what it sends again with each turn. A repeat is
// nobody's decision, and must not undo a change from elsewhere.
type habits struct {
	// carried is what the client last sent with a turn or an opening, and updated what it
	// last sent in an update.
	carried, updated settings
	// loaded holds from a resume or a fork until the first prompt or pick of a mode.
	loaded bool
	// overruled says that the session may have another mode than the client knows, and
	// shown that a turn has carried one, so that another is a pick.
	overruled, shown bool
}

// opened takes what a thread was opened with. After a load, the model and the effort may be
// restored to others than the client's user now wants, so only a turn makes those repeats.
func (h *habits) opened(asked mode, reported settings, loaded bool) {
	if !loaded {
		h.carried = reported
	}
	h.carried.mode = asked.over(h.carried.mode).over(reported.mode)
	h.loaded, h.overruled, h.shown = loaded, loaded, false
}

// picked takes an update, and reports whether its mode may be a saved one.
func (h *habits) picked(asked, inForce settings) (doubted bool) {
	for _, name := range settingNames {
		if asked.names(name) {
			h.updated = asked.over(inForce).only(name).over(h.updated)
		}
	}
	if !asked.names(fsm.SettingMode) {
		return false
	}
	// A turn that takes the client's own widening back is always meant.
	if levels.MayWiden(h.carried.mode.level(), h.updated.mode.level()) {
		h.carried.mode = h.updated.mode
	}
	doubted, h.loaded = h.loaded, false
	return doubted
}

// carry takes a turn's settings. It returns the names of those that are new picks, and
// whether the mode may be a saved one.
func (h *habits) carry(asked, inForce settings) (picks []string, doubted bool) {
	for _, name := range settingNames {
		if !asked.agrees(name, inForce) && !asked.agrees(name, h.carried) && !asked.agrees(name, h.updated) {
			picks = append(picks, name)
		}
		if !asked.agrees(name, h.carried) {
			h.updated = h.updated.without(name)
		}
	}
	doubted = h.overruled && !h.shown
	h.carried, h.loaded, h.shown = asked.over(h.carried), false, h.shown || asked.names(fsm.SettingMode)
	return picks, doubted
}
