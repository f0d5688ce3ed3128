package webhook

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/plainjson"
)

// giveUpAfter is how long after a request's end the receiver is still tried.
const giveUpAfter = 24 * time.Hour

// courier makes one try at what is due for a request. It goes by the session's state
// and the request's mark as they are then, so any try may follow any other, on any host.
type courier struct {
	host     *turnstile.Host
	settings settings
	marks    marks
	receiver *receiver
}

func newCourier(host *turnstile.Host, s settings) *courier {
	return &courier{host: host, settings: s, marks: marks{host.Log(), s.Name}, receiver: newReceiver(s)}
}

func (c *courier) deliver(ctx context.Context, p parcel) (standing, error) {
	found, err := c.marks.get(ctx, p.ref)
	if err != nil {
		return unfinished, err
	}
	state, err := c.host.Session(p.Session).State(ctx)
	switch {
	case errors.Is(err, fsm.ErrErased):
		state.Erased = true
		return c.conclude(ctx, p, found, state)
	case errors.Is(err, fsm.ErrNoSession):
		return c.forget(ctx, p.ref)
	case err != nil:
		return unfinished, err
	}
	request, err := state.Request(p.Permission)
	switch {
	case errors.Is(err, fsm.ErrSettled):
		return c.conclude(ctx, p, found, state)
	case err != nil:
		return c.forget(ctx, p.ref)
	case found.Accepted:
		return announced, nil
	case !request.Overdue(time.Now()) && p.agent.beats(ctx, leases.Store{Log: c.host.Log()}, state.Link, request):
		return c.announce(ctx, found, waiting(state, request))
	case found.revision == 0:
		return unmarked, nil
	}
	return unfinished, nil
}

// announce marks a request first, so that no crash can hide that the receiver knows of it.
func (c *courier) announce(ctx context.Context, m mark, n Notification) (standing, error) {
	var err error
	unknown := m.revision == 0
	if unknown {
		m, err = c.marks.put(ctx, m)
		if err != nil {
			return unfinished, err
		}
	}
	err = c.post(ctx, n)
	if _, refused := errors.AsType[*refusal](err); refused && unknown && c.marks.delete(ctx, m.ref) == nil {
		return unmarked, err
	}
	if err != nil {
		return unfinished, err
	}
	m.Accepted = true
	if _, err := c.marks.put(ctx, m); err != nil {
		return unfinished, err
	}
	return announced, nil
}

// conclude tells the receiver of a request's end, if it may know of the request.
func (c *courier) conclude(ctx context.Context, p parcel, m mark, state fsm.State) (standing, error) {
	if m.revision == 0 {
		return finished, nil
	}
	n, err := c.ending(ctx, p.ref, state)
	if err != nil {
		return unfinished, err
	}
	if err := c.post(ctx, n); err != nil {
		if !p.lastChance && time.Since(n.Timestamp) < giveUpAfter {
			return unfinished, err
		}
		left, failure := c.forget(ctx, p.ref)
		return left, errors.Join(fmt.Errorf("gave up: %w", err), failure)
	}
	return c.forget(ctx, p.ref)
}

// ending reads the audit, since a state forgets a request once it is settled.
func (c *courier) ending(ctx context.Context, request ref, state fsm.State) (Notification, error) {
	session := c.host.Session(request.Session)
	if state.Erased {
		for tombstone, err := range session.Events(ctx, 0) {
			if _, ok := tombstone.Data.(fsm.SessionErased); ok || err != nil {
				return erased(request, tombstone.Time), err
			}
		}
	}
	number, _ := strconv.ParseUint(strings.TrimPrefix(request.Permission, "p"), 10, 64)
	page, err := session.AuditPage(ctx, number-1, 1)
	if err != nil {
		return Notification{}, err
	}
	if len(page.Items) == 0 || page.Items[0].ID != request.Permission {
		return Notification{}, errors.New("the session's audit lacks the request")
	}
	return settled(state, page.Items[0]), nil
}

func (c *courier) forget(ctx context.Context, request ref) (standing, error) {
	if err := c.marks.delete(ctx, request); err != nil {
		return unfinished, err
	}
	return finished, nil
}

func (c *courier) post(ctx context.Context, n Notification) error {
	request := ref{n.Session, n.Permission}
	if n.Outcome != Erased {
		n.URL = link(c.settings.ConsoleURL, request)
	}
	body, err := c.encode(n)
	if err != nil {
		return err
	}
	id := "msg_" + digest(c.marks.id(request), n.Type)
	if err := c.receiver.post(ctx, id, body); err != nil {
		return fmt.Errorf("%s: %w", n.Type, err)
	}
	c.settings.Logger.Debug("a webhook was delivered", "type", n.Type, "session", n.Session, "permission", n.Permission, "id", id)
	return nil
}

func (c *courier) encode(n Notification) ([]byte, error) {
	if c.settings.Format == Slack {
		return plainjson.Marshal(slackMessageOf(n))
	}
	return plainjson.Marshal(n)
}
