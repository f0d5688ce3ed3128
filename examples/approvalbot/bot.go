package main

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/fsm"
)

// answer is the whole bot: a Watermill handler from events to commands. It has no
// host and no access to the log, and could be written in any language.
func answer(msg *message.Message) ([]*message.Message, error) {
	event, err := bus.ParseCloudEvent(msg.Payload)
	request, asked := event.Data.(fsm.PermissionRequested)
	if err != nil || !asked {
		return nil, nil //nolint:nilerr // Delivering it again would not make it a request.
	}
	action, reason := judge(request.Request)
	if action == "" {
		return nil, nil
	}
	// An event may come twice. With an id that follows from it, the answer counts once.
	id := "answer-" + msg.UUID
	payload, err := json.Marshal(bus.Command{
		ID: id, Action: action, Session: event.Session, Permission: request.ID, Reason: reason,
		Actor: fsm.Actor{Kind: fsm.ActorService, ID: "approvalbot"},
	})
	if err != nil {
		return nil, fmt.Errorf("encode the answer: %w", err)
	}
	reply := message.NewMessage(id, payload)
	reply.Metadata.Set(bus.MetadataTraceParent, msg.Metadata.Get(bus.MetadataTraceParent))
	return []*message.Message{reply}, nil
}

// judge returns no action for what a person should decide.
//
// It reads the tool's input, since the title is only the agent's word for it, and
// matches the whole command, since a prefix would let "git status; anything" in.
func judge(request fsm.Request) (action bus.Action, reason string) {
	// A struct would take "Command" for "command", and pass over keys such as "env".
	var input map[string]string
	switch {
	case request.Kind == fsm.KindDelete:
		return bus.Deny, "agents do not delete files here"
	case request.Kind == fsm.KindExecute && json.Unmarshal(request.Input, &input) == nil && len(input) == 1 &&
		slices.Contains([]string{"git status", "git diff", "git log"}, input["command"]):
		return bus.Allow, "it is on the list"
	}
	return "", ""
}
