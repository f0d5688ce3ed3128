package verify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/inbox"
	"github.com/turnstile/turnstile/internal/readmodels"
	"github.com/turnstile/turnstile/projections"
)

// modelCheck feeds a projection twice: from its checkpoint on, and from zero.
type modelCheck struct {
	resumed, rebuilt projections.Checkpointer
	// The checkpoint has seen all through position, and then this many events of
	// the next commit.
	position eventlog.Position
	partial  int
	err      error
}

// loadModelChecks returns a check for each of the host's projections that has a
// checkpoint which a runner would resume from.
func (v *verifier) loadModelChecks(ctx context.Context) ([]*modelCheck, error) {
	var checks []*modelCheck
	rebuilt := readmodels.BuiltIn()
	for i, model := range readmodels.BuiltIn() {
		cursor, data, err := v.checkpoints.Load(ctx, model.Name())
		if err != nil {
			return nil, err
		}
		c := &modelCheck{resumed: model.(projections.Checkpointer), rebuilt: rebuilt[i].(projections.Checkpointer), position: cursor.Position()}
		if data == nil {
			continue
		}
		if err := c.resumed.Restore(data); err != nil {
			continue
		}
		c.partial, err = v.eventsInto(ctx, cursor)
		if err != nil {
			return nil, err
		}
		c.err = c.rebuilt.Restore(nil)
		checks = append(checks, c)
	}
	return checks, nil
}

// eventsInto returns how many events of a commit lie before a cursor inside it.
func (v *verifier) eventsInto(ctx context.Context, cursor eventlog.Cursor) (int, error) {
	start := eventlog.CursorAt(v.log, cursor.Position())
	if start == cursor {
		return 0, nil
	}
	head, err := v.log.Head(ctx)
	if err != nil || start.Position() >= head {
		return 0, unlessCorrupt(ctx, err)
	}
	events := 0
	for event, err := range eventlog.Follow(ctx, v.log, start) {
		if err != nil || cursor.Before(event.Cursor) {
			return events, unlessCorrupt(ctx, err)
		}
		events++
		if event.Cursor.Position() >= head {
			break
		}
	}
	return events, nil
}

// unlessCorrupt drops damage, which the pass over the log will report.
func unlessCorrupt(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, eventlog.ErrCorrupt) {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (c *modelCheck) apply(ctx context.Context, event fsm.Event, position eventlog.Position) {
	if c.err == nil {
		c.err = applyAt(ctx, c.rebuilt, event, position)
	}
	switch {
	case c.err != nil || position <= c.position:
	case c.partial > 0:
		c.partial--
	default:
		c.err = applyAt(ctx, c.resumed, event, position)
	}
}

// applyAt feeds a projection as a runner would.
func applyAt(ctx context.Context, model projections.Projection, event fsm.Event, position eventlog.Position) error {
	if queue, ok := model.(*inbox.Queue); ok {
		queue.ApplyAt(event, position)
		return nil
	}
	return model.Apply(ctx, event)
}

func (v *verifier) checkModels() error {
	if v.damaged {
		return nil
	}
	for _, c := range v.models {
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
