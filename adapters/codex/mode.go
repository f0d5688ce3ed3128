package codex

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// The words of a mode.
const (
	approvalUntrusted = "untrusted"
	approvalOnRequest = "on-request"
	approvalNever     = "never"

	sandboxReadOnly  = "read-only"
	sandboxWorkspace = "workspace-write"
	sandboxNone      = "danger-full-access"
	// sandboxProfile precedes the name of a permission profile of the user's own.
	sandboxProfile = "profile:"

	reviewerUser  = "user"
	reviewerModel = "auto_review"

	// unreadable stands for a value of a shape that this package does not know.
	unreadable = "unknown"
)

// sandboxNames holds the other names of a sandbox: its type in a sandboxPolicy, and
// its permission profile.
var sandboxNames = []struct{ sandbox, policyType, profile string }{
	{sandboxReadOnly, "readOnly", ":read-only"},
	{sandboxWorkspace, "workspaceWrite", ":workspace"},
	{sandboxNone, "dangerFullAccess", ":danger-full-access"},
}

// mode is what Codex may do unasked. A part that a message does not name is empty.
type mode struct {
	approval, sandbox, reviewer string
}

// parseMode is the inverse of [mode.String].
func parseMode(id string) mode {
	m := mode{reviewer: reviewerUser}
	id, reviewed := strings.CutSuffix(id, "/"+reviewerModel)
	if reviewed {
		m.reviewer = reviewerModel
	}
	m.approval, m.sandbox, _ = strings.Cut(id, "/")
	return m
}

// String returns the mode's id, or nothing if a part of it is unknown.
func (m mode) String() string {
	switch {
	case m.approval == "" || m.sandbox == "":
		return ""
	case m.reviewer == reviewerModel:
		return m.approval + "/" + m.sandbox + "/" + reviewerModel
	}
	return m.approval + "/" + m.sandbox
}

// over fills in the parts that m does not name.
func (m mode) over(base mode) mode {
	return mode{cmp.Or(m.approval, base.approval), cmp.Or(m.sandbox, base.sandbox), cmp.Or(m.reviewer, base.reviewer)}
}

// readMode reads the fields that requests, results and notifications have for a mode.
func readMode(fields gjson.Result) mode {
	return mode{readApprovalPolicy(fields.Get("approvalPolicy")), readSandbox(fields), readReviewer(fields.Get("approvalsReviewer"))}
}

func readApprovalPolicy(value gjson.Result) string {
	switch {
	case value.Type == gjson.Null:
		return ""
	case value.Get("granular").Exists():
		return "granular"
	}
	return cmp.Or(rawjson.Text(value), unreadable)
}

// readReviewer takes any reviewer but the user for a model.
func readReviewer(value gjson.Result) string {
	switch {
	case value.Type == gjson.Null:
		return ""
	case value.Str == reviewerUser:
		return reviewerUser
	}
	return reviewerModel
}

// readSandbox puts a profile of the user's own first, since the sandbox that Codex
// reports for one only approximates it.
func readSandbox(fields gjson.Result) string {
	profile, policy := rawjson.First(fields, "permissions", "activePermissionProfile.id"), rawjson.First(fields, "sandboxPolicy", "sandbox")
	if profile.Type != gjson.Null {
		known := sandboxNamed(profile.Str)
		if known == "" {
			return sandboxProfile + cmp.Or(profile.Str, unreadable)
		}
		if policy.Type == gjson.Null {
			return known
		}
	}
	if policy.Type == gjson.Null {
		return ""
	}
	name := cmp.Or(rawjson.Text(policy), rawjson.Text(policy.Get("type")), unreadable)
	return cmp.Or(sandboxNamed(name), name)
}

func sandboxNamed(name string) string {
	for _, names := range sandboxNames {
		if name == names.policyType || name == names.profile {
			return names.sandbox
		}
	}
	return ""
}

// level places a mode by what Codex does in it without a person.
func (m mode) level() fsm.Level {
	sandbox := slices.Index([]string{sandboxReadOnly, sandboxWorkspace, sandboxNone}, m.sandbox)
	var bySandbox [3]fsm.Level
	switch m.approval {
	case approvalNever:
		bySandbox = [3]fsm.Level{fsm.LevelPlan, fsm.LevelDefault, fsm.LevelYolo}
	case approvalOnRequest:
		bySandbox = [3]fsm.Level{fsm.LevelAsk, fsm.LevelDefault, fsm.LevelBypass}
	case approvalUntrusted:
		bySandbox = [3]fsm.Level{fsm.LevelAsk, fsm.LevelAsk, fsm.LevelAsk}
	}
	switch {
	case sandbox < 0 || bySandbox[sandbox] == fsm.LevelUnknown:
		return fsm.LevelUnrated
	case m.reviewer == reviewerModel && m.approval != approvalNever && bySandbox[sandbox] != fsm.LevelBypass:
		return fsm.LevelAuto
	}
	return bySandbox[sandbox]
}

func (m mode) rated() fsm.Mode { return fsm.Mode{ID: m.String(), Level: m.level()} }

// offeredModes has the usual mode of each level first, which is the one that a ceiling
// and a set by level choose.
var offeredModes = []struct{ id, description string }{
	{"never/read-only", "Reads. Changes nothing, and never asks to."},
	{"on-request/read-only", "Reads, and asks before it changes anything."},
	{"on-request/workspace-write", "Works in its directory, and asks to go beyond it."},
	{"on-request/workspace-write/auto_review", "Works in its directory. A model decides on the rest."},
	{"on-request/danger-full-access", "Has no sandbox, and seldom asks."},
	{"never/danger-full-access", "Has no sandbox, and never asks."},
	{"never/workspace-write", "Works in its directory, and never asks to go beyond it."},
	{"untrusted/read-only", "Asks before every command and edit."},
	{"untrusted/workspace-write", "Asks before every command and edit."},
	{"untrusted/danger-full-access", "Asks before every command and edit, and has no sandbox."},
}

func modeCatalog() fsm.Catalog {
	catalog := fsm.Catalog{Setting: fsm.SettingMode, ByLevel: true}
	for _, offered := range offeredModes {
		catalog.Choices = append(catalog.Choices, fsm.Choice{ID: offered.id, Description: offered.description, Level: parseMode(offered.id).level()})
	}
	return catalog
}

// modeFields are those of a request that name a part of a mode.
var modeFields = []string{"approvalPolicy", "sandboxPolicy", "permissions", "approvalsReviewer"}

// change returns the fields that take Codex from one mode to m. A sandbox that stays
// keeps its writable roots and its network, and another one gets none.
func (m mode) change(from mode) (fields settingsParams) {
	fields.Reviewer = m.reviewer
	if m.approval != from.approval {
		fields.Approval = m.approval
	}
	if m.sandbox == from.sandbox {
		return fields
	}
	if profile, own := strings.CutPrefix(m.sandbox, sandboxProfile); own {
		fields.Profile = profile
		return fields
	}
	fields.Sandbox.Type = m.sandbox
	for _, names := range sandboxNames {
		if names.sandbox == m.sandbox {
			fields.Sandbox.Type = names.policyType
		}
	}
	return fields
}
