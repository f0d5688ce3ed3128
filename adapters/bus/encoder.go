package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/traceparent"
)

// Format is what a [Relay] publishes.
type Format string

// The formats of a relay.
const (
	// CloudEvents is a message per event, as [CloudEvent] writes it.
	CloudEvents Format = "cloudevents"
	// TaskStream is a message per line of package taskstream. Most events have none.
	TaskStream Format = "taskstream"
)

// types returns what a relay in this format can filter by.
func (f Format) types() []string {
	if f == TaskStream {
		return []string{
			"agent_activity", "agent_full_access", "agent_model_state_update", "mode_update",
			"permission_request", "permission_response", "tool_call_update",
		}
	}
	return fsm.EventTypes()
}

// maxTasks bounds the sessions whose task streams a relay keeps in memory.
const maxTasks = 4096

// encoder turns stored events into messages. It takes one event at a time.
type encoder struct {
	host   *turnstile.Host
	config RelayConfig
	tasks  *lru.Cache[string, *task]
}

// task is a session's task stream, with the lines of its newest event.
type task struct {
	writer  *taskstream.Writer
	version uint64
	lines   [][]byte
}

func newEncoder(host *turnstile.Host, config RelayConfig) (*encoder, error) {
	tasks, err := lru.New[string, *task](maxTasks)
	return &encoder{host, config, tasks}, err
}

// encode returns an event's messages, which are the same each time.
func (e *encoder) encode(ctx context.Context, stored eventlog.Event) (topic string, messages []*message.Message, err error) {
	if e.config.Format == CloudEvents && !e.wants(stored.Type) {
		return "", nil, nil
	}
	event, err := codec.Event(stored)
	if err != nil {
		return "", nil, err
	}
	topic = e.config.Topic(event)
	if topic == "" {
		return "", nil, nil
	}
	if e.config.Format == CloudEvents {
		payload, err := CloudEvent(e.config.Source, event)
		return topic, []*message.Message{e.message(topic, event, 0, event.Type(), payload)}, err
	}
	lines, err := e.lines(ctx, event)
	for i, line := range lines {
		if name := lineType(line); e.wants(name) {
			messages = append(messages, e.message(topic, event, i, name, line))
		}
	}
	return topic, messages, err
}

func (e *encoder) wants(name string) bool {
	return len(e.config.Types) == 0 || slices.Contains(e.config.Types, name)
}

func (e *encoder) message(topic string, event fsm.Event, part int, name string, payload []byte) *message.Message {
	// A broker that drops duplicates by UUID must not take another log's event, or
	// another relay's copy of this one, for a duplicate.
	identity := fmt.Appendf(nil, "%s %s %s %d %q", e.config.Source, eventID(event), e.config.Format, part, topic)
	msg := message.NewMessage(uuid.NewSHA1(uuid.NameSpaceURL, identity).String(), payload)
	contentType := "application/json"
	if e.config.Format == CloudEvents {
		contentType = "application/cloudevents+json"
	}
	msg.Metadata = describe(contentType, event.Session, event.Trace)
	msg.Metadata.Set(metadataType, url.PathEscape(name))
	return msg
}

func describe(contentType, session, trace string) message.Metadata {
	metadata := message.Metadata{metadataContentType: contentType}
	if session != "" {
		metadata.Set(metadataSession, url.PathEscape(session))
	}
	if parent := traceparent.Parse(trace); parent != "" {
		metadata.Set(MetadataTraceParent, parent)
	}
	return metadata
}

// lines returns an event's lines of the task stream.
func (e *encoder) lines(ctx context.Context, event fsm.Event) ([][]byte, error) {
	if _, erased := event.Data.(fsm.SessionErased); erased {
		e.tasks.Remove(event.Session)
		return nil, nil
	}
	t, ok := e.tasks.Get(event.Session)
	if !ok || t.version > event.Version {
		t = &task{writer: taskstream.NewWriter()}
		e.tasks.Add(event.Session, t)
	}
	// A line depends on the session's past, which a relay that resumes has not seen.
	if t.version+1 < event.Version {
		for earlier, err := range e.host.Session(event.Session).Events(ctx, t.version) {
			if _, erased := earlier.Data.(fsm.SessionErased); erased || err != nil {
				return nil, err
			}
			if earlier.Version >= event.Version {
				break
			}
			if err := t.take(earlier); err != nil {
				return nil, err
			}
		}
	}
	if t.version < event.Version {
		if err := t.take(event); err != nil {
			return nil, err
		}
	}
	return t.lines, nil
}

func (t *task) take(event fsm.Event) error {
	lines, err := t.writer.Lines(event)
	if err == nil {
		t.version, t.lines = event.Version, lines
	}
	return err
}

// lineType returns a line's type, or the kind that an activity has in place of one.
func lineType(line []byte) string {
	var head struct{ Type, Kind string }
	_ = json.Unmarshal(line, &head) // The writer's lines are JSON objects.
	if head.Type == "" {
		return head.Kind
	}
	return head.Type
}
