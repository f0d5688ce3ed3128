package fsm

// Level is how much a mode lets an agent do, on one ladder for all agents:
//
//	plan < ask < autoEdit < default = auto < bypassPermissions < yolo
type Level string

// The levels, narrowest first.
const (
	LevelUnknown  Level = ""
	LevelPlan     Level = "plan"              // reads, changes nothing
	LevelAsk      Level = "ask"               // asks before it changes anything
	LevelAutoEdit Level = "autoEdit"          // edits existing files unasked
	LevelDefault  Level = "default"           // the standard mode of an agent
	LevelAuto     Level = "auto"              // the agent judges what to ask
	LevelBypass   Level = "bypassPermissions" // may do anything, still asks
	LevelYolo     Level = "yolo"              // never asks
)

// LevelUnrated is for a [Choice], a [Report] or an [Option] whose level is unknown,
// whatever its id suggests. [LevelOf] does not apply to it, and it is above any ceiling.
const LevelUnrated Level = "unrated"

// ParseLevel reads a level by its value or by its other name: read-only,
// auto-edit, agent or full-access.
func ParseLevel(name string) (Level, error) {
	switch name {
	case "read-only":
		return LevelPlan, nil
	case "auto-edit":
		return LevelAutoEdit, nil
	case "agent":
		return LevelDefault, nil
	case "full-access":
		return LevelBypass, nil
	}
	if level := Level(name); level.Known() {
		return level, nil
	}
	return LevelUnknown, failf(ErrInvalid,
		"%.80q is not a level; choose one of plan, ask, autoEdit, default, auto, bypassPermissions, yolo", name)
}

// LevelOf is the default mapping of a mode id to a level. The platform may be
// empty. The mapping is case-sensitive, and not idempotent: the mode id
// "bypassPermissions" means an agent that never asks, which is [LevelYolo].
func LevelOf(mode, platform string) Level {
	switch mode {
	case "read-only", "read_only", "plan", "build":
		return LevelPlan
	case "auto_edit", "auto-edit", "autoEdit", "accept_edits":
		return LevelAutoEdit
	case "agent":
		if platform == "codex" {
			return LevelDefault
		}
	case "auto":
		return LevelAuto
	case "agent-full-access", "agent_full_access", "full-access", "full_access":
		return LevelBypass
	case "yolo", "bypassPermissions", "dontAsk":
		return LevelYolo
	}
	return LevelUnknown
}

// Known reports whether l is on the ladder.
func (l Level) Known() bool { return l.rank() != unranked }

// Compare returns a negative number if l is narrower than other, zero if they
// are as wide, and a positive number if it is wider. An unknown level is wider
// than every known one.
func (l Level) Compare(other Level) int { return l.rank() - other.rank() }

const unranked = 6

func (l Level) rank() int {
	switch l {
	case LevelPlan:
		return 0
	case LevelAsk:
		return 1
	case LevelAutoEdit:
		return 2
	case LevelDefault, LevelAuto:
		return 3
	case LevelBypass:
		return 4
	case LevelYolo:
		return 5
	}
	return unranked
}

func (l Level) rated() Level {
	if l == LevelUnrated {
		return LevelUnknown
	}
	return l
}

func (l Level) check() error {
	if l.rated() != LevelUnknown && !l.Known() {
		return failf(ErrInvalid, "%.80q is not a level; use a Level constant or ParseLevel", string(l))
	}
	return nil
}

// Mode is a mode id with its level.
type Mode struct {
	ID    string `json:"id"`
	Level Level  `json:"level,omitempty"`
}

// within reports whether m is certainly no wider than other.
func (m Mode) within(other Mode) bool {
	return m.ID == other.ID || m.Level == LevelPlan || other.Level.Known() && m.Level.Compare(other.Level) <= 0
}

// narrowedBy returns other if that is certainly narrower, and otherwise m.
func (m Mode) narrowedBy(other Mode) Mode {
	if other.ID != "" && (m.ID == "" || other.within(m) && !m.within(other)) {
		return other
	}
	return m
}
