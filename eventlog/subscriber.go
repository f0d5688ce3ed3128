package eventlog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	fastjson "github.com/goccy/go-json"

	"github.com/turnstile/turnstile/internal/pause"
)

// AllSessions is the topic that delivers the whole log. Any other topic is a
// session id.
const AllSessions = ""

// The metadata keys of a message from a [Subscriber].
const (
	MetadataSession = "session"
	MetadataType    = "type"
	MetadataCursor  = "cursor"
)

// The pause before a nacked message is delivered again doubles between these.
const (
	firstRedelivery = 10 * time.Millisecond
	lastRedelivery  = 5 * time.Second
)

// Subscriber is a log as a Watermill [message.Subscriber].
//
// Each event is one message, whose payload is the [Event] as JSON and whose
// UUID is the same on every delivery. The next message is sent only after the
// last was acked. A nacked message comes again after a growing pause, and is
// never skipped. A message's context ends with its ack or nack.
type Subscriber struct {
	log   Log
	after Cursor

	closed  context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu  sync.Mutex
	err error
}

var _ message.Subscriber = (*Subscriber)(nil)

// NewSubscriber returns a subscriber whose subscriptions begin past a cursor.
func NewSubscriber(log Log, after Cursor) *Subscriber {
	closed, cancel := context.WithCancel(context.Background())
	return &Subscriber{log: log, after: after, closed: closed, close: cancel}
}

// Subscribe delivers the events of a topic: [AllSessions], or a session id.
// The channel closes when ctx ends, on Close, or when the log cannot go on,
// which [Subscriber.Err] then reports.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if err := s.after.Check(s.log); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Err() != nil {
		return nil, fmt.Errorf("subscribe: %w", ErrClosed)
	}
	messages := make(chan *message.Message)
	s.running.Go(func() {
		defer close(messages)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.closed, cancel)()
		if err := s.deliverAll(ctx, topic, messages); ctx.Err() == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.err = errors.Join(s.err, err)
		}
	})
	return messages, nil
}

// Err returns what ended a subscription early, or nil.
func (s *Subscriber) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close ends all subscriptions and waits for them. It leaves the log open.
func (s *Subscriber) Close() error {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.running.Wait()
	return nil
}

type eventKey struct{}

// EventOf returns the event in a message that came straight from a
// [Subscriber], with its cursor, and saves decoding the payload.
func EventOf(msg *message.Message) (Event, bool) {
	if event, ok := msg.Context().Value(eventKey{}).(*Event); ok {
		return *event, true
	}
	return Event{}, false
}

func (s *Subscriber) deliverAll(ctx context.Context, topic string, to chan<- *message.Message) error {
	var want func(string) bool
	if topic != AllSessions {
		want = func(session string) bool { return session == topic }
	}
	for event, err := range follow(ctx, s.log, s.after, want) {
		if err == nil {
			err = deliver(ctx, &event, to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func deliver(ctx context.Context, event *Event, to chan<- *message.Message) error {
	payload, err := fastjson.MarshalWithOption(event, fastjson.DisableHTMLEscape())
	if err != nil {
		return &CorruptError{Position: event.Cursor.position, Session: event.Session, Cause: err}
	}
	id := event.Commit + "-" + strconv.FormatUint(event.Version, 10)
	for attempt := 0; ; attempt++ {
		msg := message.NewMessage(id, payload)
		msg.Metadata.Set(MetadataSession, event.Session)
		msg.Metadata.Set(MetadataType, event.Type)
		msg.Metadata.Set(MetadataCursor, event.Cursor.String())
		if send(context.WithValue(ctx, eventKey{}, event), msg, to) {
			return nil
		}
		if !pause.Backoff(ctx, attempt, firstRedelivery, lastRedelivery) {
			return ctx.Err()
		}
	}
}

// send reports whether a message was acked.
func send(ctx context.Context, msg *message.Message, to chan<- *message.Message) bool {
	handling, cancel := context.WithCancel(ctx)
	defer cancel()
	msg.SetContext(handling)
	select {
	case to <- msg:
	case <-ctx.Done():
		return false
	}
	select {
	case <-msg.Acked():
		return true
	case <-msg.Nacked():
	case <-ctx.Done():
	}
	return false
}
