package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

// recorder writes a host's history. As an interceptor it also sees the commands
// that the host sends by itself, so every commit in the log can be accounted for.
type recorder struct {
	host   string
	serial atomic.Uint64

	mu  sync.Mutex
	out io.Writer
}

// termsKey finds a [sent] in a context.
type termsKey struct{}

// sent names its command, because a host may send others under the same context.
type sent struct {
	command string
	terms   history.Terms
}

// unique returns a name that no other call in the trial returns.
func (r *recorder) unique() string { return fmt.Sprint(r.host, "/", r.serial.Add(1)) }

func (r *recorder) report(line history.Line) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := json.NewEncoder(r.out).Encode(line); err != nil {
		panic(err) // A host must not act off the record.
	}
}

// excuse reports an error unless a fault explains it.
func (r *recorder) excuse(err error) {
	if err != nil && !isOutage(err) {
		r.report(history.Line{Problem: fmt.Sprintf("%s: %v", r.host, err)})
	}
}

func (r *recorder) intercept(ctx context.Context, call turnstile.Call, next func(context.Context, turnstile.Call) (turnstile.Result, error)) (turnstile.Result, error) {
	begin := history.Begin{ID: r.unique(), Session: call.Session, Command: call.Command.CommandName()}
	if by, _ := ctx.Value(termsKey{}).(sent); by.command == begin.Command {
		begin.Terms = by.terms
	}
	begin.Epoch = call.Epoch()
	switch command := call.Command.(type) {
	case fsm.Answer:
		begin.Permission = command.Permission
	case fsm.Release:
		begin.Permission = command.Permission
	}
	call.Trace, begin.Time = begin.ID, history.Now()
	r.report(history.Line{Begin: &begin})

	result, err := next(ctx, call)

	end := history.End{ID: begin.ID, Time: history.Now(), Outcome: outcomeOf(call.Command, result, err)}
	for _, event := range result.Events {
		end.Facts = append(end.Facts, history.FactOf(event))
	}
	switch end.Outcome {
	case history.Unchanged:
		end.Version = result.State.Version
	case history.Lost:
		settled, _ := errors.AsType[*fsm.SettledError](err)
		end.Winner = history.Verdict(settled.Resolution)
	case history.Refused:
		end.Error = err.Error()
	case history.Failed, history.Unknown:
		end.Error = err.Error()
		r.excuse(err)
	}
	r.report(history.Line{End: &end})
	return result, err
}

func outcomeOf(command fsm.Command, result turnstile.Result, err error) history.Outcome {
	// A host goes on trying a detachment that has failed.
	_, detaching := command.(fsm.Detach)
	switch {
	case err == nil && result.Repeated:
		return history.Repeated
	case err == nil && len(result.Events) == 0:
		return history.Unchanged
	case err == nil:
		return history.Acknowledged
	case errors.Is(err, eventlog.ErrUnknownOutcome), detaching && isOutage(err):
		return history.Unknown
	case isOutage(err):
		return history.Failed
	case errors.Is(err, fsm.ErrSettled):
		return history.Lost
	case errors.Is(err, fsm.ErrFenced):
		return history.Fenced
	case errors.Is(err, fsm.ErrRefused), errors.Is(err, fsm.ErrNotFound):
		return history.Refused
	}
	return history.Failed
}

func isOutage(err error) bool {
	for _, outage := range []error{
		eventlog.ErrUnavailable, eventlog.ErrUnknownOutcome, context.DeadlineExceeded, context.Canceled, turnstile.ErrClosed,
	} {
		if errors.Is(err, outage) {
			return true
		}
	}
	return false
}
