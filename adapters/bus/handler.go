package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
	"github.com/turnstile/turnstile/internal/plainjson"
	"github.com/turnstile/turnstile/internal/traceparent"
)

// The pause before a failed step is tried again doubles between these.
const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// ErrUnsubscribed means that the subscriber ended the subscription of [Handler.Serve].
var ErrUnsubscribed = errors.New("the subscription has ended")

// HandlerConfig configures a [Handler]. The zero value is ready for use.
type HandlerConfig struct {
	// The topics default to [TopicCommands], [TopicResults] and [TopicMalformed].
	Commands, Results, Malformed string
	// Identify returns the actor of a command, given the one that it claims, which
	// may be zero. An error forbids the command. By default the claim is ignored,
	// and every command is by service:bus.
	//
	// Anybody who can publish can claim any name. Return the claim only if you
	// trust them all; otherwise check a signature in the message here.
	Identify func(msg *message.Message, claimed fsm.Actor) (fsm.Actor, error)
	// Logger is told of malformed messages and of retries. By default nobody is.
	Logger *slog.Logger
}

// TrustClaims is a [HandlerConfig.Identify] that believes every sender. A command
// that claims no actor is by service:bus.
func TrustClaims(_ *message.Message, claimed fsm.Actor) (fsm.Actor, error) {
	return cmp.Or(claimed, anonymous()), nil
}

func anonymous() fsm.Actor { return fsm.Actor{Kind: fsm.ActorService, ID: "bus"} }

// Handler runs the commands that arrive as messages. It is safe for concurrent
// use, and any number of hosts may handle one topic.
type Handler struct {
	host      *turnstile.Host
	publisher message.Publisher
	config    HandlerConfig
	receipts  receipts
}

// NewHandler returns a handler that publishes its results, and the messages that it
// sets aside. The publisher stays the caller's to close.
func NewHandler(host *turnstile.Host, publisher message.Publisher, config HandlerConfig) (*Handler, error) {
	if host == nil || publisher == nil {
		return nil, fmt.Errorf("%w: a handler needs a host and a publisher", eventlog.ErrInvalid)
	}
	config.Commands = cmp.Or(config.Commands, TopicCommands)
	config.Results = cmp.Or(config.Results, TopicResults)
	config.Malformed = cmp.Or(config.Malformed, TopicMalformed)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Commands == config.Results || config.Commands == config.Malformed {
		return nil, fmt.Errorf("%w: the handler would read its own messages from %q; give commands a topic of their own",
			eventlog.ErrInvalid, config.Commands)
	}
	if config.Identify == nil {
		config.Identify = func(*message.Message, fsm.Actor) (fsm.Actor, error) { return anonymous(), nil }
	}
	return &Handler{host, publisher, config, receipts{host.Log().Bucket(eventlog.Checkpoints)}}, nil
}

// Serve handles the commands of a subscriber, one at a time. It returns nil when
// ctx ends, and an error if the subscription ends first, or the host or its log
// is closed. The subscriber stays the caller's to close.
func (h *Handler) Serve(ctx context.Context, subscriber message.Subscriber) error {
	subscription, cancel := context.WithCancel(ctx)
	defer cancel()
	messages, err := subscriber.Subscribe(subscription, h.config.Commands)
	if err != nil {
		return fmt.Errorf("subscribe to %q: %w", h.config.Commands, err)
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case msg, open := <-messages:
			if !open && ctx.Err() == nil {
				return fmt.Errorf("topic %q: %w", h.config.Commands, ErrUnsubscribed)
			} else if !open {
				return nil
			}
			if err := h.serve(ctx, msg); closed(err) {
				return err
			}
		}
	}
}

func (h *Handler) serve(life context.Context, msg *message.Message) error {
	// Not every subscriber ends its messages' contexts with the subscription's.
	ctx, cancel := context.WithCancel(msg.Context())
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	err := h.handle(ctx, msg)
	if err == nil {
		msg.Ack()
	} else {
		msg.Nack()
	}
	return err
}

// Handle runs one command and publishes its result, as a
// [message.NoPublishHandlerFunc] for a router of your own.
//
// A refused or malformed command is no error. An outage of the log or the
// publisher is retried for as long as the message's context lasts. An error means
// that the message should be delivered again, which is always safe.
func (h *Handler) Handle(msg *message.Message) error { return h.handle(msg.Context(), msg) }

func (h *Handler) handle(ctx context.Context, msg *message.Message) error {
	command, err := parseCommand(msg.Payload)
	if err == nil && command.ID == "" {
		command.ID = msg.UUID
		if command.ID == "" || len(command.ID) > maxNameBytes {
			err = fmt.Errorf(`%w: it needs an "id", or a message UUID of 1 to %d bytes`, ErrMalformed, maxNameBytes)
		}
	}
	if err != nil {
		return h.setAside(ctx, msg, command.ID, err)
	}
	result := Result{Status: StatusForbidden}
	if command.Actor, err = h.config.Identify(msg, command.Actor); err != nil {
		result.Error = fmt.Sprintf("%.1000s", err)
	} else if result, err = h.runOnce(ctx, command, traceparent.Parse(msg.Metadata.Get(MetadataTraceParent))); err != nil {
		return err
	}
	result.ID, result.Action, result.Session = command.ID, command.Action, command.Session
	return h.reply(ctx, msg, result)
}

// runOnce runs a command unless it has been run. An error means that it has no result yet.
func (h *Handler) runOnce(ctx context.Context, command Command, trace string) (Result, error) {
	whole, err := plainjson.Marshal(command)
	if err != nil {
		return Result{}, err
	}
	var result Result
	var recorded bool
	err = h.retry(ctx, func() error {
		status, err := h.receipts.find(ctx, digest(whole))
		if status != "" {
			result = Result{Status: status, Repeated: true}
			if status != StatusOK && status != StatusPending {
				result.Error = "the command was turned down when it was first delivered; send it with a new id to try again"
			}
		} else if err == nil {
			result, recorded, err = h.run(ctx, command, trace)
		}
		return err
	})
	// A loser loses again, and what is invalid stays so.
	if err != nil || recorded || result.Repeated || result.Status == StatusLost || result.Status == StatusInvalid {
		return result, err
	}
	return result, h.retry(ctx, func() error { return h.receipts.add(ctx, digest(whole), result.Status) })
}

func (h *Handler) run(ctx context.Context, command Command, trace string) (result Result, recorded bool, err error) {
	// With the actor in the key, one sender cannot be told that another's answer was its own.
	key := "bus:" + digest(fmt.Appendf(nil, "%q %q %q", command.Actor.Kind, command.Actor.ID, command.ID))
	options := []turnstile.CallOption{turnstile.As(command.Actor), turnstile.Key(key), turnstile.Trace(trace)}
	if command.IfVersion != 0 {
		options = append(options, turnstile.IfVersion(command.IfVersion))
	}
	session := h.host.Session(command.Session)
	done, err := session.Do(ctx, command.translate(), options...)
	if err != nil {
		result, err = explain(err)
		return result, false, err
	}
	result = Result{Status: StatusOK, Repeated: done.Repeated, Version: done.State.Version}
	if command.Action == Set {
		setting := done.State.Setting(command.Setting)
		result.Current, result.Wanted = setting.Value, setting.Wish.Value
	} else if request, err := done.State.Request(command.Permission); err == nil {
		result.Status, result.Approvals, result.Needs = StatusPending, len(request.Approvals), request.Needs()
	} else if resolution, ok := done.State.Resolution(command.Permission); ok {
		result.Resolution = &resolution
		if command.Action == Allow && !resolution.Allowed() {
			// It was counted when it first came, and the request has since ended otherwise.
			result.Status, result.Error = StatusLost, (&fsm.SettledError{Resolution: resolution}).Error()
		}
	}
	return result, len(done.Events) > 0, nil
}

// explain turns an error into a result, unless a later try may end otherwise.
func explain(err error) (Result, error) {
	result := Result{Error: fmt.Sprintf("%.2000s", err)}
	settled, lost := errors.AsType[*fsm.SettledError](err)
	switch {
	case errors.Is(err, turnstile.ErrForbidden), errors.Is(err, fsm.ErrNotApprover):
		result.Status = StatusForbidden
	case closed(err), errors.Is(err, context.Canceled), eventlog.Transient(err):
		return Result{}, err
	case lost:
		result.Status, result.Resolution = StatusLost, &settled.Resolution
	case errors.Is(err, fsm.ErrRefused):
		result.Status = StatusRefused
	case errors.Is(err, fsm.ErrNotFound):
		result.Status = StatusNotFound
	case errors.Is(err, fsm.ErrInvalid), errors.Is(err, fsm.ErrTooLarge),
		errors.Is(err, eventlog.ErrInvalid), errors.Is(err, eventlog.ErrTooLarge):
		result.Status = StatusInvalid
	default:
		result.Status = StatusFailed
	}
	return result, nil
}

func closed(err error) bool {
	return errors.Is(err, turnstile.ErrClosed) || errors.Is(err, eventlog.ErrClosed)
}

// setAside copies a bounded part of the payload and none of the metadata, so that
// what made a message malformed cannot make the broker refuse the copy.
func (h *Handler) setAside(ctx context.Context, msg *message.Message, id string, cause error) error {
	reason, original := fmt.Sprintf("%.300s", cause), fmt.Sprintf("%.*s", maxNameBytes, msg.UUID)
	h.config.Logger.Warn("a malformed command was set aside", "uuid", original, "reason", reason)
	metadata := message.Metadata{metadataReason: url.PathEscape(reason), metadataOriginal: url.PathEscape(original)}
	err := h.publish(ctx, h.config.Malformed, msg.Payload[:min(len(msg.Payload), maxCommandBytes)], metadata)
	if err != nil || id == "" || len(id) > maxNameBytes {
		return err
	}
	return h.reply(ctx, msg, Result{ID: id, Status: StatusInvalid, Error: reason})
}

func (h *Handler) reply(ctx context.Context, to *message.Message, result Result) error {
	payload, err := plainjson.Marshal(result)
	if err != nil {
		return err
	}
	return h.publish(ctx, h.config.Results, payload, describe("application/json", result.Session, to.Metadata.Get(MetadataTraceParent)))
}

// publish gives each message a new UUID. A broker that drops duplicates would
// otherwise leave a sender that asks again without an answer.
func (h *Handler) publish(ctx context.Context, topic string, payload []byte, metadata message.Metadata) error {
	msg := message.NewMessage(watermill.NewUUID(), payload)
	msg.Metadata = metadata
	msg.SetContext(ctx)
	return h.retry(ctx, func() error {
		if err := h.publisher.Publish(topic, msg); err != nil {
			return fmt.Errorf("publish to %q: %w", topic, err)
		}
		return nil
	})
}

// retry does not leave it to the broker, which may deliver at once, or never again.
func (h *Handler) retry(ctx context.Context, step func() error) error {
	for attempt := 0; ; attempt++ {
		err := step()
		if err == nil || closed(err) || ctx.Err() != nil {
			return err
		}
		h.config.Logger.Warn("a command is held up, and will be tried again", "error", err)
		if !pause.Backoff(ctx, attempt, firstRetry, lastRetry) {
			return errors.Join(ctx.Err(), err)
		}
	}
}
