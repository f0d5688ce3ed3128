package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/coder/acp-go-sdk"

	"github.com/turnstile/turnstile/fsm"
)

const notesFile = "NOTES.md"

var errNotAllowed = errors.New("not allowed")

func (s *session) takeTurn(ctx context.Context, prompt []acp.ContentBlock) (acp.StopReason, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	// A turn's start and end are recorded even if it is cancelled meanwhile.
	always := context.WithoutCancel(ctx)
	started, err := s.Do(always, fsm.StartTurn{})
	if err != nil {
		return "", err
	}
	reason := acp.StopReasonEndTurn
	switch err = s.work(ctx, started.State, text(prompt)); {
	case ctx.Err() != nil || errors.Is(err, context.Canceled):
		reason, err = acp.StopReasonCancelled, nil
	case errors.Is(err, errNotAllowed):
		err = s.tell(ctx, acp.UpdateAgentMessageText("I wrote nothing: "+err.Error()+"."))
	}
	_, endErr := s.Do(always, fsm.EndTurn{Reason: string(reason)})
	return reason, errors.Join(err, endErr)
}

// work is where a real agent would call its model.
func (s *session) work(ctx context.Context, state fsm.State, note string) error {
	if state.Model == "capitals" {
		note = strings.ToUpper(note)
	}
	plan := fmt.Sprintf("Append to %s: %s", notesFile, note)
	if state.Thought.Enabled {
		if err := s.tell(ctx, acp.UpdateAgentThoughtText(plan)); err != nil {
			return err
		}
	}
	if state.Level == fsm.LevelPlan {
		if err := s.exitPlan(ctx, plan); err != nil {
			return err
		}
	}
	return s.appendNote(ctx, state.Cwd, note)
}

// exitPlan has nothing to run. Its options are mode ids, so the commit that
// allows it also changes the mode.
func (s *session) exitPlan(ctx context.Context, plan string) error {
	ask := fsm.Ask{Title: "Ready to carry out the plan", Kind: fsm.KindSwitchMode, Options: []fsm.Option{
		{ID: "code", Name: "Yes, and accept edits", Kind: fsm.AllowAlways},
		{ID: "ask", Name: "Yes, but ask before each edit", Kind: fsm.AllowOnce},
		{ID: "reject", Name: "No, keep planning", Kind: fsm.RejectOnce},
	}}
	return s.callTool(ctx, ask, plan, func() error { return nil })
}

func (s *session) appendNote(ctx context.Context, cwd, note string) error {
	// A root keeps a symbolic link from leading the edit out of the directory.
	root, err := os.OpenRoot(cwd)
	if err != nil {
		return err
	}
	defer root.Close()
	_, missing := root.Stat(notesFile)
	ask := fsm.Ask{
		Title: "Append to " + notesFile, Kind: fsm.KindEdit,
		Paths: []string{filepath.Join(cwd, notesFile)}, Existing: missing == nil,
	}
	return s.callTool(ctx, ask, note, func() error {
		file, err := root.OpenFile(notesFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(file, note)
		return errors.Join(err, file.Close())
	})
}

// callTool shows a tool call in the editor, and runs it if it is allowed.
func (s *session) callTool(ctx context.Context, ask fsm.Ask, detail string, run func() error) (err error) {
	id, content := acp.ToolCallId(rand.Text()), []acp.ToolCallContent{acp.ToolContent(acp.TextBlock(detail))}
	ask.ToolCall = string(id)
	if ask.Content, err = json.Marshal(content); err != nil {
		return err
	}
	start := acp.StartToolCall(id, ask.Title, acp.WithStartKind(acp.ToolKind(ask.Kind)), acp.WithStartContent(content))
	for _, path := range ask.Paths {
		start.ToolCall.Locations = append(start.ToolCall.Locations, acp.ToolCallLocation{Path: path})
	}
	if err := s.tell(ctx, start); err != nil {
		return err
	}
	if err = s.permit(ctx, ask); err == nil {
		err = run()
	}
	status := acp.ToolCallStatusCompleted
	if err != nil {
		status = acp.ToolCallStatusFailed
	}
	return errors.Join(err, s.tell(context.WithoutCancel(ctx), acp.UpdateToolCall(id, acp.WithUpdateStatus(status))))
}

// permit waits for the one answer: of the mode's level, the editor or any host.
func (s *session) permit(ctx context.Context, ask fsm.Ask) error {
	resolution, err := s.Ask(ctx, ask)
	switch {
	case err != nil || resolution.Allowed():
		return err
	case resolution.Outcome == fsm.Cancelled:
		return context.Canceled
	}
	return fmt.Errorf("%w: %s by %s", errNotAllowed, resolution.Outcome, resolution.Actor)
}

func text(prompt []acp.ContentBlock) string {
	var parts []string
	for _, block := range prompt {
		switch {
		case block.Text != nil:
			parts = append(parts, block.Text.Text)
		case block.ResourceLink != nil:
			parts = append(parts, block.ResourceLink.Uri)
		}
	}
	return strings.Join(parts, " ")
}
