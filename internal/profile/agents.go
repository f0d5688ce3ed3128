package profile

import "github.com/turnstile/turnstile/fsm"

type levels = map[string]fsm.Level

// Those of goose, Kimi and Copilot come from public reports. The others were run.
func builtIn() []Profile {
	const copilotMode = "https://agentclientprotocol.com/protocol/session-modes#"
	profiles := []Profile{claude("@agentclientprotocol/claude-agent-acp"), claude("@zed-industries/claude-code-acp"), {
		Names: []string{"@agentclientprotocol/codex-acp", "codex-acp"},
		Modes: levels{
			"read-only": fsm.LevelPlan, "workspace-write": fsm.LevelDefault, "agent": fsm.LevelDefault,
			"auto": fsm.LevelAuto, "agent-full-access": fsm.LevelBypass, "full-access": fsm.LevelBypass,
		},
		// Its planning is an option beside the mode, which leaving it does not change.
		PlanExits:        levels{"implement_plan": fsm.LevelPlan},
		VolatileKeys:     []string{"call_id", "turn_id", "started_at_ms"},
		ModeFromNextTurn: true,
		ModelWithEffort:  true,
	}, {
		Names:            []string{"gemini-cli"},
		Modes:            levels{"plan": fsm.LevelPlan, "default": fsm.LevelAsk, "autoEdit": fsm.LevelAutoEdit, "yolo": fsm.LevelYolo},
		PlanExits:        levels{"proceed_once": fsm.LevelAsk},
		AlwaysEdit:       fsm.LevelAutoEdit,
		SavedOptions:     []string{"proceed_always_and_save"},
		SwitchModeCalls:  []string{"exit_plan_mode"},
		ModeAnnouncement: "[MODE_UPDATE] ",
		TitleIsCommand:   true,
		DirectoryNote:    "[in ",
	}, {
		Names: []string{"OpenCode"},
		Modes: levels{"plan": fsm.LevelPlan, "build": fsm.LevelBypass},
	}, {
		Names: []string{"qwen-code"},
		Modes: levels{
			"plan": fsm.LevelPlan, "default": fsm.LevelAsk, "auto-edit": fsm.LevelAutoEdit, "auto": fsm.LevelAuto, "yolo": fsm.LevelYolo,
		},
		// Its third way out, restore_previous, may lead to any mode.
		PlanExits:  levels{"proceed_once": fsm.LevelAsk, "proceed_always": fsm.LevelAutoEdit},
		AlwaysEdit: fsm.LevelAutoEdit,
	}, {
		Names: []string{"goose"},
		Modes: levels{"chat": fsm.LevelPlan, "approve": fsm.LevelAsk, "smart_approve": fsm.LevelAuto, "auto": fsm.LevelYolo},
	}, {
		Names: []string{"Kimi Code CLI"},
		Modes: levels{"plan": fsm.LevelPlan, "default": fsm.LevelAsk, "yolo": fsm.LevelYolo, "auto": fsm.LevelYolo},
	}, {
		Names:       []string{"Copilot"},
		Modes:       levels{copilotMode + "plan": fsm.LevelPlan, copilotMode + "agent": fsm.LevelAsk, copilotMode + "autopilot": fsm.LevelYolo},
		Permissions: map[string]levels{"allow_all": {"off": fsm.LevelPlan, "on": fsm.LevelYolo}},
	}}
	for i := range profiles {
		profiles[i].DoesRoutineWork = true
	}
	return profiles
}

func claude(name string) Profile {
	profile := Profile{
		Names: []string{name},
		Modes: levels{
			"plan": fsm.LevelPlan, "default": fsm.LevelAsk, "acceptEdits": fsm.LevelAutoEdit,
			"auto": fsm.LevelAuto, "bypassPermissions": fsm.LevelYolo,
		},
		Options: levels{
			"exit-plan-default":      fsm.LevelAsk,
			"exit-plan-accept-edits": fsm.LevelAutoEdit, "exit-plan-clear-accept-edits": fsm.LevelAutoEdit,
			"exit-plan-auto": fsm.LevelAuto, "exit-plan-clear-auto": fsm.LevelAuto,
			"exit-plan-bypass": fsm.LevelYolo, "exit-plan-clear-bypass": fsm.LevelYolo,
		},
		PlanExits:  levels{"allow-once": fsm.LevelPlan}, // This is its way into plan mode.
		AlwaysEdit: fsm.LevelAutoEdit,

		RejectFirstIsForPerson: true,
	}
	if name == "@zed-industries/claude-code-acp" {
		profile.Modes["dontAsk"] = fsm.LevelAsk // It denies without asking.
	}
	return profile
}
