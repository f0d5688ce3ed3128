package turnstile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/readmodels"
	"github.com/turnstile/turnstile/projections"
)

// viewCheck feeds a projection twice: from its checkpoint on, and from zero.
type viewCheck struct {
	resumed, rebuilt projections.Checkpointer
	// The checkpoint has seen all through position, and then this many events of
	// the next commit.
	position eventlog.Position
	partial  int
	err      error
}

// loadViewChecks returns a check for each of the host's projections that has a
// checkpoint which a runner would resume from.
func (h *Host) loadViewChecks(ctx context.Context) ([]*viewCheck, error) {
	var checks []*viewCheck
	rebuilt := readmodels.BuiltIn(nil)
	for i, view := range readmodels.BuiltIn(nil) {
		cursor, data, err := h.checkpoints().Load(ctx, view.Name())
		if err != nil {
			return nil, err
		}
		c := &viewCheck{resumed: view.(projections.Checkpointer), rebuilt: rebuilt[i].(projections.Checkpointer), position: cursor.Position()}
		if data == nil || c.resumed.Restore(data) != nil {
			continue
		}
		if c.partial, err = h.eventsInto(ctx, cursor); err != nil {
			return nil, err
		}
		c.err = c.rebuilt.Restore(nil)
		checks = append(checks, c)
	}
	return checks, nil
}

// eventsInto returns how many events of a commit lie before a cursor inside it.
func (h *Host) eventsInto(ctx context.Context, cursor eventlog.Cursor) (int, error) {
	start, events := eventlog.CursorAt(h.log, cursor.Position()), 0
	if start == cursor {
		return 0, nil
	}
	for entry, err := range h.Events(ctx, start) {
		if err != nil && !errors.Is(err, eventlog.ErrCorrupt) {
			return 0, err
		}
		if err != nil || cursor.Before(entry.Cursor) {
			break
		}
		events++
	}
	return events, nil
}

func (c *viewCheck) apply(ctx context.Context, event fsm.Event, position eventlog.Position) {
	if c.err == nil {
		c.err = c.rebuilt.Apply(ctx, event)
	}
	switch {
	case c.err != nil || position <= c.position:
	case c.partial > 0:
		c.partial--
	default:
		c.err = c.resumed.Apply(ctx, event)
	}
}

func (v *verifier) checkViews() error {
	if v.damaged {
		return nil
	}
	for _, c := range v.views {
		v.found.Checkpoints++
		resumed, err := c.resumed.Checkpoint()
		rebuilt, failure := c.rebuilt.Checkpoint()
		switch name := c.resumed.Name(); {
		case err != nil || failure != nil:
			return errors.Join(err, failure)
		case c.position > v.position:
			v.problem("", c.position, remedyLoss, "the log ends at position %d, but the checkpoint of %s has seen more", v.position, name)
		case c.err != nil || !sameRows(resumed, rebuilt):
			v.problem("", 0, remedyRebuild, "the checkpoint of %s leads to another state than the log does", name)
		}
	}
	return nil
}

// sameRows compares two JSON objects, and decodes only the members that differ.
func sameRows(a, b []byte) bool {
	var left, right map[string]json.RawMessage
	return json.Unmarshal(a, &left) == nil && json.Unmarshal(b, &right) == nil &&
		maps.EqualFunc(left, right, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) || sameJSON(a, b) })
}

func sameJSON(a, b []byte) bool {
	var left, right any
	return json.Unmarshal(a, &left) == nil && json.Unmarshal(b, &right) == nil && reflect.DeepEqual(left, right)
}
