package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/view"
)

// epochHeader has a command sent as the agent of a link, on any instance.
const epochHeader = "Turnstile-Epoch"

// attachBody cannot open a new session under an old id, which would drop its remembered denies.
type attachBody struct {
	Agent            string     `json:"agent"`
	Cwd              string     `json:"cwd"`
	ModeFromNextTurn bool       `json:"modeFromNextTurn"`
	Report           reportBody `json:"report"`
}

type resultBody struct {
	Wish    string     `json:"wish"`
	Refusal string     `json:"refusal"`
	Report  reportBody `json:"report"`
}

type attached struct {
	Epoch   uint64       `json:"epoch"`
	Session view.Session `json:"session"`
}

// work is a [turnstile.Work] for an agent that is not in this process.
type work struct {
	Cancel  bool             `json:"cancel,omitempty"`
	Replies []fsm.Resolution `json:"replies,omitempty"`
	Sets    []wantedValue    `json:"sets,omitempty"`
	// Prompts is "pass", "held" or "refused", and Reason says why they are refused.
	Prompts string `json:"prompts"`
	Reason  string `json:"reason,omitempty"`
}

type wantedValue struct {
	Setting string `json:"setting"`
	Value   string `json:"value"`
	Wish    string `json:"wish"`
}

func workOf(due turnstile.Work) work {
	w := work{Cancel: due.Cancel, Replies: due.Replies, Prompts: "pass"}
	for _, setting := range due.Sets {
		w.Sets = append(w.Sets, wantedValue{setting.Name, setting.Wish.Value, setting.Wish.ID})
	}
	if errors.Is(due.Prompts, fsm.ErrHeld) {
		w.Prompts = "held"
	} else if due.Prompts != nil {
		w.Prompts, w.Reason = "refused", due.Prompts.Error()
	}
	return w
}

// attach holds an agent's link for as long as the agent reads the stream of its work.
func (h *Handler) attach(ctx context.Context, x *exchange) error {
	body, err := decode[attachBody](x)
	if err != nil {
		return err
	}
	if h.serving.Err() != nil {
		return errShuttingDown()
	}
	if err := x.hold(); err != nil {
		return err
	}
	id := codec.NewID()
	link, err := h.session(x).Attach(ctx, fsm.Attach{
		ID: id, Agent: body.Agent, Cwd: body.Cwd, How: fsm.OpenedAgain, Report: body.Report.report(), ModeFromNextTurn: body.ModeFromNextTurn, Remote: true,
		For: x.identity.Actor,
	}, x.terms()...)
	if err != nil {
		return err
	}
	defer h.letGo(x, link)
	state := link.State()
	if state.Link.ID != id {
		return fmt.Errorf("%w: another agent has attached since", fsm.ErrFenced) // Its epoch is not for this one.
	}
	inScope := func() error { return x.checkScope(link.State().Labels) }
	if err := inScope(); err != nil {
		return err
	}
	return h.stream(x, "", inScope, func(ctx context.Context, send func(frame) bool) {
		if !send(frameOf("attached", "", attached{state.Link.Epoch, view.Of(state, time.Now())}, nil)) {
			return
		}
		for due, err := range link.Work(ctx) {
			if !send(frameOf("work", "", workOf(due), cmp.Or(err, inScope()))) {
				return
			}
		}
	})
}

// letGo ends a link whose stream has ended. Unless the agent has detached by itself, it
// may have had more to report.
func (h *Handler) letGo(x *exchange, link *turnstile.Link) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.r.Context()), x.config.Timeout)
	defer cancel()
	reason := "its stream has ended"
	if h.serving.Err() != nil {
		reason = "the server was shut down"
	}
	link.Record(fsm.Detach{Reason: reason, Unrecorded: true})
	if err := link.Detach(ctx); err != nil {
		x.config.Logger.Warn("an agent's link was not detached yet", "error", err)
	}
}

func (h *Handler) detach(ctx context.Context, x *exchange) error {
	epoch, err := x.requiredEpoch()
	if err != nil {
		return err
	}
	return h.run(ctx, x, fsm.Detach{Epoch: epoch, Reason: "the agent has detached"})
}

func (h *Handler) setResult(ctx context.Context, x *exchange) error {
	body, err := decode[resultBody](x)
	if err != nil {
		return err
	}
	if _, err := x.requiredEpoch(); err != nil {
		return err
	}
	if body.Wish == "" {
		return invalid(`a result needs the "wish" of the set that it answers`)
	}
	return h.run(ctx, x, fsm.SetResult{Setting: x.params["name"], Wish: body.Wish, Refusal: body.Refusal, Report: body.Report.report()})
}

func (x *exchange) epoch() (uint64, error) {
	return parseCount(epochHeader, x.r.Header.Get(epochHeader))
}

func (x *exchange) requiredEpoch() (uint64, error) {
	epoch, err := x.epoch()
	if err == nil && epoch == 0 {
		err = invalid("this route is for an agent that has attached; send the epoch of its link in the header %s", epochHeader)
	}
	return epoch, err
}

func errShuttingDown() error {
	return refuse(http.StatusServiceUnavailable, "unavailable", "the server is shutting down")
}
