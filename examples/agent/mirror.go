package main

import (
	"context"
	"encoding/json"
	"log"
	"sync"

	"github.com/coder/acp-go-sdk"

	"github.com/turnstile/turnstile/fsm"
)

// mirror keeps the editor in step with the session, whoever changes it: the
// pickers show its settings, and a dialog is open while a request is pending.
func (s *session) mirror(ctx context.Context, shown fsm.State) error {
	var dialogs sync.WaitGroup
	defer dialogs.Wait()
	ctx, withdrawAll := context.WithCancel(ctx)
	defer withdrawAll()

	open := map[string]context.CancelFunc{}
	for state, err := range s.States(ctx) {
		if err != nil {
			return err
		}
		if err := s.showSettings(ctx, shown, state); err != nil {
			return err
		}
		shown = state
		for id, withdraw := range open {
			if _, settled := state.Request(id); settled != nil {
				withdraw() // The SDK sends $/cancel_request.
				delete(open, id)
			}
		}
		for _, request := range state.Pending {
			if open[request.ID] == nil {
				ctx, withdraw := context.WithCancel(ctx)
				open[request.ID] = withdraw
				dialogs.Go(func() { s.dialog(ctx, request) })
			}
		}
	}
	return nil
}

func (s *session) showSettings(ctx context.Context, before, after fsm.State) error {
	if after.Mode == before.Mode && after.Model == before.Model && after.Thought == before.Thought {
		return nil
	}
	err := s.tell(ctx, acp.SessionUpdate{ConfigOptionUpdate: &acp.SessionConfigOptionUpdate{ConfigOptions: pickers(after)}})
	if err != nil || after.Mode == before.Mode {
		return err
	}
	return s.tell(ctx, acp.SessionUpdate{CurrentModeUpdate: &acp.SessionCurrentModeUpdate{CurrentModeId: acp.SessionModeId(after.Mode)}})
}

// dialog makes the editor one of those who may answer a request. Its choice goes
// to the log like any other, and counts only if it is the first.
func (s *session) dialog(ctx context.Context, request fsm.Request) {
	response, err := s.editor.RequestPermission(ctx, question(request))
	switch choice := response.Outcome.Selected; {
	case ctx.Err() != nil:
		return
	case err == nil && choice != nil:
		// Relayed makes an unknown option a deny, and drops an answer that is late.
		_, err = s.Do(ctx, fsm.Answer{Permission: request.ID, Option: string(choice.OptionId), Relayed: true}, asEditor)
	default:
		_, err = s.Do(ctx, fsm.Cancel{Permission: request.ID, Reason: "the editor gave no answer"}, asEditor)
	}
	if err != nil && ctx.Err() == nil {
		log.Printf("request %s stays open for other hosts: %v", request.ID, err)
	}
}

func question(request fsm.Request) acp.RequestPermissionRequest {
	q := acp.RequestPermissionRequest{SessionId: acp.SessionId(request.Session), ToolCall: acp.ToolCallUpdate{
		ToolCallId: acp.ToolCallId(request.ToolCall), Title: acp.PatchSet(request.Title), Kind: acp.PatchSet(acp.ToolKind(request.Kind)),
	}}
	// Content that was cut to a preview does not parse, and the editor has it from the tool call.
	var content []acp.ToolCallContent
	if json.Unmarshal(request.Content, &content) == nil {
		q.ToolCall.Content = acp.PatchSet(content)
	}
	for _, option := range request.Options {
		q.Options = append(q.Options,
			acp.PermissionOption{OptionId: acp.PermissionOptionId(option.ID), Name: option.Name, Kind: acp.PermissionOptionKind(option.Kind)})
	}
	return q
}

func (s *session) tell(ctx context.Context, update acp.SessionUpdate) error {
	return s.editor.SessionUpdate(ctx, acp.SessionNotification{SessionId: acp.SessionId(s.ID()), Update: update})
}
