package httpapi

import (
	"context"
	"slices"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/projections"
)

type freezeBody struct {
	Labels map[string]string `json:"labels"`
	Reason string            `json:"reason"`
	For    duration          `json:"for"`
}

func (h *Handler) listFreezes(ctx context.Context, x *exchange) error {
	namespace, err := h.host.Namespace(ctx)
	if err != nil {
		return err
	}
	return replyFreezes(x, namespace)
}

// freeze and unfreeze refuse labels in the wrong place, which would stand for every session.
func (h *Handler) freeze(ctx context.Context, x *exchange) error {
	body, err := decode[freezeBody](x)
	if err != nil {
		return err
	}
	if len(x.values) > 0 {
		return invalid(`a freeze takes no query; give its "labels" in the body`)
	}
	return h.changeFreezes(ctx, x, fsm.Freeze{Labels: body.Labels, Reason: body.Reason, For: time.Duration(body.For)})
}

func (h *Handler) unfreeze(ctx context.Context, x *exchange) error {
	labels, err := x.selector()
	if err != nil {
		return err
	}
	_, stray := decode[struct{}](x)
	if stray != nil || len(x.values) > min(1, len(labels)) {
		return invalid("name the freeze's labels as ?label=KEY=VALUE, and send nothing else")
	}
	return h.changeFreezes(ctx, x, fsm.Unfreeze{Labels: labels})
}

func (h *Handler) changeFreezes(ctx context.Context, x *exchange, command fsm.Command) error {
	result, err := h.govern(ctx, x, command)
	if err != nil {
		return err
	}
	return replyFreezes(x, result.State.Namespace())
}

func replyFreezes(x *exchange, namespace fsm.Namespace) error {
	freezes := slices.DeleteFunc(view.Freezes(namespace), func(f fsm.Frozen) bool { return !x.governed().Overlaps(f.Labels) })
	return replyPage(x, projections.Page[fsm.Frozen]{Items: freezes})
}

// govern sends a command to the namespace.
func (h *Handler) govern(ctx context.Context, x *exchange, command fsm.Command) (turnstile.Result, error) {
	if x.identity.Access != AccessAdmin && !x.scoped() {
		return turnstile.Result{}, admin.check(x.identity) // It has no labels of its own to keep within.
	}
	return x.do(ctx, h.host.Session(fsm.NamespaceID), command, turnstile.Within(x.governed()))
}

// governed is the scope of the freezes that the caller sees and makes.
func (x *exchange) governed() fsm.Scope {
	if x.identity.Access == AccessAdmin {
		return fsm.Scope{}
	}
	return x.identity.Scope
}
