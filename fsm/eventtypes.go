package fsm

import (
	"maps"
	"slices"
	"sync"
)

// EventTypes returns the types of all events that this release knows, sorted.
func EventTypes() []string { return slices.Sorted(maps.Keys(decoders)) }

type decoder func(data []byte, unmarshal func([]byte, any) error) (Payload, error)

func decodeAs[P Payload]() decoder {
	// What unmarshal fills is on the heap, and is copied once more to become a Payload.
	// Using it again halves what a replay allocates for payloads.
	scratch := sync.Pool{New: func() any { return new(P) }}
	return func(data []byte, unmarshal func([]byte, any) error) (Payload, error) {
		payload := scratch.Get().(*P)
		defer scratch.Put(payload)
		var zero P
		*payload = zero
		err := unmarshal(data, payload)
		return *payload, err
	}
}

var decoders = map[string]decoder{
	SessionInitialized{}.EventType():   decodeAs[SessionInitialized](),
	SessionReopened{}.EventType():      decodeAs[SessionReopened](),
	SessionReset{}.EventType():         decodeAs[SessionReset](),
	SessionClosed{}.EventType():        decodeAs[SessionClosed](),
	SessionErased{}.EventType():        decodeAs[SessionErased](),
	LabelsChanged{}.EventType():        decodeAs[LabelsChanged](),
	SourceRead{}.EventType():           decodeAs[SourceRead](),
	AgentAttached{}.EventType():        decodeAs[AgentAttached](),
	AgentDetached{}.EventType():        decodeAs[AgentDetached](),
	TurnStarted{}.EventType():          decodeAs[TurnStarted](),
	TurnCancelled{}.EventType():        decodeAs[TurnCancelled](),
	TurnEnded{}.EventType():            decodeAs[TurnEnded](),
	CatalogChanged{}.EventType():       decodeAs[CatalogChanged](),
	ChangeRequested{}.EventType():      decodeAs[ChangeRequested](),
	ChangeConfirmed{}.EventType():      decodeAs[ChangeConfirmed](),
	ChangeFailed{}.EventType():         decodeAs[ChangeFailed](),
	ChangeDeclined{}.EventType():       decodeAs[ChangeDeclined](),
	PromptsBlocked{}.EventType():       decodeAs[PromptsBlocked](),
	ModeChanged{}.EventType():          decodeAs[ModeChanged](),
	FullAccessEntered{}.EventType():    decodeAs[FullAccessEntered](),
	ModelChanged{}.EventType():         decodeAs[ModelChanged](),
	ContextWindowChanged{}.EventType(): decodeAs[ContextWindowChanged](),
	ThoughtLevelChanged{}.EventType():  decodeAs[ThoughtLevelChanged](),
	OptionChanged{}.EventType():        decodeAs[OptionChanged](),
	PermissionRequested{}.EventType():  decodeAs[PermissionRequested](),
	PermissionResolved{}.EventType():   decodeAs[PermissionResolved](),
	PermissionReleased{}.EventType():   decodeAs[PermissionReleased](),
	ToolCallFailed{}.EventType():       decodeAs[ToolCallFailed](),
	ActivityReported{}.EventType():     decodeAs[ActivityReported](),
	PolicySet{}.EventType():            decodeAs[PolicySet](),
	CeilingExceeded{}.EventType():      decodeAs[CeilingExceeded](),
	GrantAdded{}.EventType():           decodeAs[GrantAdded](),
	GrantRevoked{}.EventType():         decodeAs[GrantRevoked](),
	PermissionApproved{}.EventType():   decodeAs[PermissionApproved](),
	CallRecorded{}.EventType():         decodeAs[CallRecorded](),
	MandateChanged{}.EventType():       decodeAs[MandateChanged](),
	PolicyApplied{}.EventType():        decodeAs[PolicyApplied](),
	Frozen{}.EventType():               decodeAs[Frozen](),
	Unfrozen{}.EventType():             decodeAs[Unfrozen](),
	HooksAttached{}.EventType():        decodeAs[HooksAttached](),
	AllowReused{}.EventType():          decodeAs[AllowReused](),
	CallEnded{}.EventType():            decodeAs[CallEnded](),
	AnswerUnused{}.EventType():         decodeAs[AnswerUnused](),
}

// EventType returns "session_initialized".
func (SessionInitialized) EventType() string { return "session_initialized" }

// EventType returns "session_reopened".
func (SessionReopened) EventType() string { return "session_reopened" }

// EventType returns "session_reset".
func (SessionReset) EventType() string { return "session_reset" }

// EventType returns "session_closed".
func (SessionClosed) EventType() string { return "session_closed" }

// EventType returns "session_erased".
func (SessionErased) EventType() string { return "session_erased" }

// EventType returns "labels_changed".
func (LabelsChanged) EventType() string { return "labels_changed" }

// EventType returns "source_read".
func (SourceRead) EventType() string { return "source_read" }

// EventType returns "agent_attached".
func (AgentAttached) EventType() string { return "agent_attached" }

// EventType returns "agent_detached".
func (AgentDetached) EventType() string { return "agent_detached" }

// EventType returns "turn_started".
func (TurnStarted) EventType() string { return "turn_started" }

// EventType returns "turn_cancelled".
func (TurnCancelled) EventType() string { return "turn_cancelled" }

// EventType returns "turn_ended".
func (TurnEnded) EventType() string { return "turn_ended" }

// EventType returns "catalog_changed".
func (CatalogChanged) EventType() string { return "catalog_changed" }

// EventType returns "change_requested".
func (ChangeRequested) EventType() string { return "change_requested" }

// EventType returns "change_confirmed".
func (ChangeConfirmed) EventType() string { return "change_confirmed" }

// EventType returns "change_failed".
func (ChangeFailed) EventType() string { return "change_failed" }

// EventType returns "change_declined".
func (ChangeDeclined) EventType() string { return "change_declined" }

// EventType returns "prompts_blocked".
func (PromptsBlocked) EventType() string { return "prompts_blocked" }

// EventType returns "mode_changed".
func (ModeChanged) EventType() string { return "mode_changed" }

// EventType returns "full_access_entered".
func (FullAccessEntered) EventType() string { return "full_access_entered" }

// EventType returns "model_changed".
func (ModelChanged) EventType() string { return "model_changed" }

// EventType returns "context_window_changed".
func (ContextWindowChanged) EventType() string { return "context_window_changed" }

// EventType returns "thought_level_changed".
func (ThoughtLevelChanged) EventType() string { return "thought_level_changed" }

// EventType returns "option_changed".
func (OptionChanged) EventType() string { return "option_changed" }

// EventType returns "permission_requested".
func (PermissionRequested) EventType() string { return "permission_requested" }

// EventType returns "permission_resolved".
func (PermissionResolved) EventType() string { return "permission_resolved" }

// EventType returns "permission_released".
func (PermissionReleased) EventType() string { return "permission_released" }

// EventType returns "tool_call_failed".
func (ToolCallFailed) EventType() string { return "tool_call_failed" }

// EventType returns "activity_reported".
func (ActivityReported) EventType() string { return "activity_reported" }

// EventType returns "policy_set".
func (PolicySet) EventType() string { return "policy_set" }

// EventType returns "ceiling_exceeded".
func (CeilingExceeded) EventType() string { return "ceiling_exceeded" }

// EventType returns "grant_added".
func (GrantAdded) EventType() string { return "grant_added" }

// EventType returns "grant_revoked".
func (GrantRevoked) EventType() string { return "grant_revoked" }

// EventType returns "permission_approved".
func (PermissionApproved) EventType() string { return "permission_approved" }

// EventType returns "call_recorded".
func (CallRecorded) EventType() string { return "call_recorded" }

// EventType returns "mandate_changed".
func (MandateChanged) EventType() string { return "mandate_changed" }

// EventType returns "policy_applied".
func (PolicyApplied) EventType() string { return "policy_applied" }

// EventType returns "frozen".
func (Frozen) EventType() string { return "frozen" }

// EventType returns "unfrozen".
func (Unfrozen) EventType() string { return "unfrozen" }

// EventType returns "hooks_attached".
func (HooksAttached) EventType() string { return "hooks_attached" }

// EventType returns "allow_reused".
func (AllowReused) EventType() string { return "allow_reused" }

// EventType returns "call_ended".
func (CallEnded) EventType() string { return "call_ended" }

// EventType returns "answer_unused".
func (AnswerUnused) EventType() string { return "answer_unused" }
