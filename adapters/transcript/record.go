package transcript

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// record is the second pass: one commit for each message and session.
func (im *importer) record(ctx context.Context) error {
	for s, err := range im.steps() {
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		for _, calls := range bySession(s.calls) {
			if err := im.send(ctx, s, calls); err != nil {
				return &LineError{Line: s.line, Err: err}
			}
		}
		im.stats.Messages, im.stats.Bytes = s.count, im.input.read
		if im.config.Progress != nil && s.count%progressEvery == 0 {
			im.config.Progress(im.stats)
		}
	}
	return nil
}

func bySession(calls []turnstile.Call) [][]turnstile.Call {
	var groups [][]turnstile.Call
	for _, call := range calls {
		i := slices.IndexFunc(groups, func(group []turnstile.Call) bool { return group[0].Session == call.Session })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], call)
	}
	return groups
}

// send records what one message says of one session.
func (im *importer) send(ctx context.Context, s step, calls []turnstile.Call) error {
	t, known := im.targets[calls[0].Session]
	if !known {
		return errors.New("the file was rewritten during the import; import it again")
	}
	if !t.opened {
		t.opened = true
		im.stats.Sessions++
	} else if im.stats.Format == TaskStream && len(calls) == 1 {
		return nil // The line only opens its session, as an earlier one did.
	}
	if s.count <= t.seen {
		im.stats.Skipped++
		return nil
	}
	command := fsm.Import{Mark: s.mark(t.source)}
	var options []turnstile.CallOption
	for _, call := range calls {
		if im.stats.Format == ACP || im.stats.Format == Codex {
			call.Command = withSource(call.Command, t.source)
		}
		command.Commands = append(command.Commands, call.Command)
		if call.Actor != (fsm.Actor{}) {
			options = append(options, turnstile.As(call.Actor))
		}
		if call.Trace != "" {
			options = append(options, turnstile.Trace(call.Trace))
		}
	}
	result, err := im.host.Session(t.id).Do(ctx, command, options...)
	if err != nil {
		return err
	}
	t.sent = (step{count: s.count, hash: s.hash})
	if len(result.Events) > 0 {
		t.marked = s.count
		im.stats.Events += len(result.Events)
	}
	return nil
}

// withSource keeps the requests of different transcripts apart, since the keys
// of each count from the same number.
func withSource(command fsm.Command, source string) fsm.Command {
	prefix := func(key string) string {
		if key == "" {
			return ""
		}
		return source + "/" + key
	}
	switch c := command.(type) {
	case fsm.Ask:
		c.Key = prefix(c.Key)
		return c
	case fsm.Answer:
		c.Key = prefix(c.Key)
		return c
	case fsm.Cancel:
		c.Key = prefix(c.Key)
		return c
	}
	return command
}

// seal marks the last messages that changed nothing. Otherwise the next import of
// the file would replay them, and undo what somebody has changed since.
func (im *importer) seal(ctx context.Context) error {
	for _, t := range im.order {
		if t.sent.count == t.marked || t.marked == 0 && t.seen == 0 {
			continue
		}
		result, err := im.host.Session(t.id).Do(ctx, fsm.Import{Mark: t.sent.mark(t.source), Always: true})
		if err != nil {
			return err
		}
		im.stats.Events += len(result.Events)
	}
	return nil
}
