package webhook

import (
	"context"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// pageSize is how many pending requests a sender that takes over holds whole at once.
const pageSize = 500

// Sender posts the notifications of a log to one receiver.
type Sender struct {
	host    *turnstile.Host
	outbox  *outbox
	courier *courier
	relay   *bus.Relay
}

// Start runs a sender in the background until Close. It stands by while another of its
// name is active, and waits for neither the log nor the receiver.
func Start(host *turnstile.Host, config Config) (*Sender, error) {
	if host == nil {
		return nil, invalid("a webhook needs a host")
	}
	settings, err := config.complete()
	if err != nil {
		return nil, err
	}
	s := &Sender{host: host, outbox: newOutbox(settings.Logger), courier: newCourier(host, settings)}
	s.relay, err = bus.StartRelay(host, intake{s.outbox}, bus.RelayConfig{
		Name: "webhook/" + settings.Name, Lease: settings.Lease, Logger: settings.Logger, Lead: s.lead,
		Types: []string{fsm.PermissionRequested{}.EventType(), fsm.PermissionResolved{}.EventType(), fsm.SessionErased{}.EventType()},
		// The default source would wait for the log's id.
		Source: "urn:turnstile:webhook",
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Active reports whether this sender is the one that posts.
func (s *Sender) Active() bool { return s.relay.Active() }

// Close gives the posts that are under way a second to end, and lets another sender
// take over at once. Call it before the host and the log are closed.
func (s *Sender) Close() error {
	defer s.courier.receiver.close()
	return s.relay.Close()
}

// lead is one time as the active sender. It starts from the present rather than from
// the relay's cursor, so history costs nothing and a damaged commit is passed over.
func (s *Sender) lead(ctx context.Context, publish func(after eventlog.Cursor) error) error {
	defer s.outbox.clear()
	// The head comes first, so that nothing falls between the survey and the events.
	head, err := s.host.Log().Head(ctx)
	if err != nil {
		return err
	}
	if err := s.survey(ctx); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer stop()
	sending.Go(func() { s.outbox.dispatch(ctx, s.courier.deliver) })
	return publish(eventlog.CursorAt(s.host.Log(), head))
}

// survey puts in the outbox all requests that a post may be due for.
func (s *Sender) survey(ctx context.Context) error {
	announced, err := s.courier.marks.list(ctx)
	if err != nil {
		return fmt.Errorf("list the announced requests: %w", err)
	}
	for _, request := range announced {
		s.outbox.addAnnounced(request)
	}
	for query := (projections.Query{Limit: pageSize}); ; {
		page, err := s.host.Pending(ctx, query)
		if err != nil && len(page.Damaged) == 0 {
			return err
		}
		for _, request := range page.Items {
			s.outbox.raise(request)
		}
		if page.Next == "" {
			return nil
		}
		query.After = page.Next
	}
}

// intake is the relay's publisher. It only takes note, so no receiver holds the relay up.
type intake struct{ outbox *outbox }

func (in intake) Publish(_ string, messages ...*message.Message) error {
	for _, msg := range messages {
		event, err := bus.ParseCloudEvent(msg.Payload)
		if err != nil {
			return err
		}
		switch data := event.Data.(type) {
		case fsm.PermissionRequested:
			in.outbox.raise(data.Request)
		case fsm.PermissionResolved:
			in.outbox.settle(ref{event.Session, data.Permission})
		case fsm.SessionErased:
			in.outbox.settleAll(event.Session)
		}
	}
	return nil
}

func (intake) Close() error { return nil }
