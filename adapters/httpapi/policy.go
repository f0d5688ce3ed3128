package httpapi

import (
	"context"
	"net/http"
	"strconv"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/symlinks"
	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/policy"
	"github.com/turnstile/turnstile/projections"
)

// maxExplainedBytes limits the paths of a call to explain, each with the directory before
// it. Judging one takes about twenty times its size.
const maxExplainedBytes = 256 << 10

// policyBody wraps the file, since "curl -d" would drop the line breaks of a bare one.
type policyBody struct {
	Text string `json:"text"`
}

type explainBody struct {
	Command string            `json:"command"`
	Kind    fsm.ToolKind      `json:"kind"`
	Tool    string            `json:"tool"`
	Paths   []string          `json:"paths"`
	Cwd     string            `json:"cwd"`
	Labels  map[string]string `json:"labels"`
	// Text is a policy to try in place of the applied one.
	Text *string `json:"text"`
}

func (b explainBody) check() error {
	size := 0
	for _, path := range b.Paths {
		size += len(b.Cwd) + len(path)
	}
	switch {
	case b.Command == "" && b.Kind == "" && b.Tool == "" && len(b.Paths) == 0:
		return invalid(`the body needs a "command", or the "kind", "paths" or "tool" of another call`)
	case len(b.Cwd) > fsm.MaxPathBytes:
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "the cwd is over the limit of %d bytes", fsm.MaxPathBytes)
	case size > maxExplainedBytes:
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "the paths, each with the cwd, are over the limit of %d bytes; explain fewer at a time", maxExplainedBytes)
	}
	return nil
}

func (h *Handler) showPolicy(ctx context.Context, x *exchange) error {
	at, err := x.moment()
	if err != nil {
		return err
	}
	// If-Match is held against the namespace's version, which freezes raise too. Read
	// first, it can only be too old.
	namespace, _ := h.host.Session(fsm.NamespaceID).State(ctx)
	applied, err := h.views.Policy(ctx, at)
	if err != nil {
		return err
	}
	if at == nil {
		x.tag(namespace.Version)
	}
	return x.reply(http.StatusOK, applied)
}

func (h *Handler) applyPolicy(ctx context.Context, x *exchange) error {
	body, err := decode[policyBody](x)
	if err != nil {
		return err
	}
	if body.Text == "" {
		return invalid(`the body needs the file as its "text"; a policy without rules is "{}"`)
	}
	result, err := h.govern(ctx, x, fsm.ApplyPolicy(body))
	if err != nil {
		return err
	}
	x.tag(result.State.Version)
	return x.reply(http.StatusOK, result.State.Namespace().Policy)
}

func (h *Handler) policyLog(ctx context.Context, x *exchange) error {
	after, limit, err := x.window()
	if err != nil {
		return err
	}
	var page projections.Page[view.PolicyChange]
	for change, err := range h.views.PolicyLog(ctx, after) {
		if err != nil {
			return err
		}
		if len(page.Items) == limit {
			page.Next = strconv.FormatUint(page.Items[limit-1].Version, 10)
			break
		}
		page.Items = append(page.Items, change)
	}
	return replyPage(x, page)
}

func (h *Handler) explainCall(ctx context.Context, x *exchange) error {
	body, err := decode[explainBody](x)
	if err != nil {
		return err
	}
	if err := body.check(); err != nil {
		return err
	}
	call := policy.Call{Command: body.Command, Kind: body.Kind, Tool: body.Tool, Paths: body.Paths, Cwd: body.Cwd, Labels: x.identity.Scope.Complete(body.Labels)}
	var rules *policy.Policy
	if body.Text != nil {
		// No link is followed, or a caller's own patterns could spell out this machine's files.
		rules, err = policy.Parse([]byte(*body.Text))
	} else {
		call.FollowSymlinks = symlinks.Follow
		rules, err = h.views.Rules(ctx)
	}
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, view.Explain(rules, call))
}
