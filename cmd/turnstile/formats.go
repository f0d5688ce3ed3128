package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/fsm"
)

// The values of log --format.
const (
	formatText        = "text"
	formatJSON        = "json"
	formatTaskStream  = "taskstream"
	formatCloudEvents = "cloudevents"
)

// maxDetail is how many characters of an event's data the text format shows.
const maxDetail = 200

// eventFormat prints events in one of the formats.
type eventFormat struct {
	print func(*turnstile.Host, fsm.Event) error
	// stateful says that print needs every event, and applies --after itself.
	stateful bool
}

func (a *app) eventFormat(o logOptions, allSessions bool) (eventFormat, error) {
	switch o.format {
	case formatText:
		return eventFormat{print: func(_ *turnstile.Host, e fsm.Event) error { return a.out.line(eventLine(e, allSessions)...) }}, nil
	case formatJSON:
		return eventFormat{print: func(_ *turnstile.Host, e fsm.Event) error { return a.out.jsonLine(e) }}, nil
	case formatTaskStream:
		writer := taskstream.NewWriter()
		return eventFormat{stateful: true, print: func(_ *turnstile.Host, e fsm.Event) error {
			lines, err := writer.Lines(e)
			if err != nil || e.Version <= o.after {
				return err
			}
			return a.out.encodedLines(lines...)
		}}, nil
	case formatCloudEvents:
		return eventFormat{print: func(host *turnstile.Host, e fsm.Event) error {
			line, err := bus.CloudEvent(bus.Source(host.Log()), e)
			if err != nil {
				return err
			}
			return a.out.encodedLines(line)
		}}, nil
	}
	return eventFormat{}, usagef("%q is not a format; choose one of text, json, taskstream, cloudevents", o.format)
}

func eventLine(e fsm.Event, withSession bool) []span {
	spans := []span{faint.of(exactTime(e.Time) + "  ")}
	if withSession {
		spans = append(spans, bold.of(e.Session+"  "))
	}
	spans = append(spans, plain.f("%4d  ", e.Version), cyan.f("%-22s  ", e.Type()))
	if detail := clip(describeEvent(e.Data), maxDetail); detail != "" {
		spans = append(spans, plain.of(detail+"  "))
	}
	return append(spans, faint.of("by "+e.Actor.String()))
}

// describeEvent puts the commonest events in words, and gives the others as JSON.
func describeEvent(payload fsm.Payload) string {
	switch e := payload.(type) {
	case fsm.ModeChanged:
		return fmt.Sprintf("%s (level %s)", e.Mode, cmp.Or(e.Level, "unknown"))
	case fsm.FullAccessEntered:
		return e.Mode
	case fsm.ModelChanged:
		return e.Model
	case fsm.ThoughtLevelChanged:
		if e.Cleared {
			return "none"
		}
		return e.Thought.String()
	case fsm.OptionChanged:
		return e.Setting + " " + e.Value
	case fsm.CatalogChanged:
		var offered []string
		for _, choice := range e.Choices {
			offered = append(offered, choice.ID)
		}
		return e.Setting + ": " + cmp.Or(strings.Join(offered, ", "), "no choices")
	case fsm.ChangeRequested:
		return e.Setting + " " + e.Value
	case fsm.ChangeConfirmed:
		return e.Setting + " " + e.Value
	case fsm.ChangeDeclined:
		return fmt.Sprintf("%s %s: %s", e.Setting, e.Value, e.Reason)
	case fsm.ChangeFailed:
		return fmt.Sprintf("%s %s: %s", e.Setting, e.Value, e.Reason)
	case fsm.PermissionRequested:
		return fmt.Sprintf("%s %s: %s", e.ID, e.Kind, e.Title)
	case fsm.PermissionResolved:
		return fmt.Sprintf("%s %s via %s", e.Permission, e.Outcome, e.Via)
	case fsm.ToolCallFailed:
		return e.Permission + ": " + e.Error
	case fsm.GrantAdded:
		return fmt.Sprintf("%s %s: %s", e.ID, e.Effect, e.Title)
	case fsm.ActivityReported:
		return e.Content
	case fsm.PermissionApproved:
		return withReason(e.Permission+" approved, and still pending", e.Reason)
	case fsm.CallRecorded:
		return fmt.Sprintf("%s: %s", e.Kind, cmp.Or(e.Command, e.Title))
	case fsm.AnswerUnused:
		return e.Permission + " " + e.Reason
	case fsm.MandateChanged:
		return fmt.Sprintf("ceiling %s; %s", cmp.Or(e.Ceiling, "none"), cmp.Or(e.Frozen, "not frozen"))
	case fsm.PolicyApplied:
		return count(len(e.Text), "byte")
	case fsm.Frozen:
		return withReason(describeFreeze(e), e.Reason)
	case fsm.Unfrozen:
		return describeFrozen(e.Labels)
	}
	data, _ := json.Marshal(payload) // It was decoded from JSON.
	return strings.TrimPrefix(string(data), "{}")
}

// clip shortens text to a number of characters, and marks the cut.
func clip(text string, limit int) string {
	for i := range text {
		limit--
		if limit < 0 {
			return text[:i] + "…"
		}
	}
	return text
}
