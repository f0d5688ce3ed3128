package bus

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/plainjson"
	"github.com/turnstile/turnstile/internal/traceparent"
)

// typePrefix turns the type of an event into that of its CloudEvent, such as
// "turnstile.mode_changed".
const typePrefix = "turnstile."

// ErrMalformed means that a message is not what its topic should carry.
var ErrMalformed = errors.New("malformed message")

// cloudEvent is the JSON format of CloudEvents 1.0.
type cloudEvent[Data any] struct {
	SpecVersion string    `json:"specversion"`
	ID          string    `json:"id"`
	Source      string    `json:"source"`
	Type        string    `json:"type"`
	Subject     string    `json:"subject"`
	Time        time.Time `json:"time"`
	ContentType string    `json:"datacontenttype"`
	// A version is text, because the integers of CloudEvents have 32 bits.
	Version     uint64 `json:"sessionversion,string"`
	ActorKind   string `json:"actorkind,omitempty"`
	ActorID     string `json:"actorid,omitempty"`
	TraceParent string `json:"traceparent,omitempty"`
	TraceID     string `json:"traceid,omitempty"`
	Data        Data   `json:"data"`
}

// Source returns the CloudEvents source of a log, which is the same on every host.
func Source(log eventlog.Log) string { return "urn:turnstile:" + url.PathEscape(log.ID()) }

// CloudEvent encodes an event as one line of CloudEvents 1.0 JSON, with no
// newline. The source is a URI reference, usually that of [Source]. The id is
// made of the session and the version, so it is stable, and unique in a source.
func CloudEvent(source string, event fsm.Event) ([]byte, error) {
	if err := checkSource(source); err != nil {
		return nil, err
	}
	if event.Data == nil || event.Session == "" {
		return nil, fmt.Errorf("%w: an event needs a session and a payload", eventlog.ErrInvalid)
	}
	wire := cloudEvent[fsm.Payload]{
		SpecVersion: "1.0", ID: eventID(event), Source: source, Type: typePrefix + event.Type(),
		Subject: attribute(event.Session), Time: event.Time, ContentType: "application/json",
		Version: event.Version, ActorKind: attribute(event.Actor.Kind), ActorID: attribute(event.Actor.ID),
		TraceParent: traceparent.Parse(event.Trace), Data: event.Data,
	}
	if wire.TraceParent == "" {
		wire.TraceID = attribute(event.Trace)
	}
	return plainjson.Marshal(wire)
}

// ParseCloudEvent reads what [CloudEvent] wrote. The error matches [ErrMalformed].
func ParseCloudEvent(data []byte) (fsm.Event, error) {
	var wire cloudEvent[json.RawMessage]
	if err := json.Unmarshal(data, &wire); err != nil {
		return fsm.Event{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	eventType, ours := strings.CutPrefix(wire.Type, typePrefix)
	if !ours || wire.SpecVersion != "1.0" || wire.Subject == "" {
		return fsm.Event{}, fmt.Errorf("%w: it is not a CloudEvent 1.0 with a subject and a type that starts with %q", ErrMalformed, typePrefix)
	}
	event := fsm.Event{Version: wire.Version, Time: wire.Time}
	var failures [5]error
	event.Session, failures[0] = url.PathUnescape(wire.Subject)
	event.Actor.Kind, failures[1] = url.PathUnescape(wire.ActorKind)
	event.Actor.ID, failures[2] = url.PathUnescape(wire.ActorID)
	event.Trace, failures[3] = url.PathUnescape(cmp.Or(wire.TraceParent, wire.TraceID))
	event.Data, failures[4] = fsm.DecodePayload(eventType, wire.Data, json.Unmarshal)
	if err := errors.Join(failures[:]...); err != nil {
		return fsm.Event{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return event, nil
}

func checkSource(source string) error {
	if _, err := url.Parse(source); err != nil || source == "" || strings.Contains(source, " ") {
		return fmt.Errorf("%w: the source %.80q is not a URI reference, such as urn:example:agents", eventlog.ErrInvalid, source)
	}
	return nil
}

func eventID(event fsm.Event) string {
	return url.PathEscape(event.Session) + "/" + strconv.FormatUint(event.Version, 10)
}

// attribute percent-encodes what CloudEvents forbids in a string, and the spaces
// that its SDKs trim. Ordinary ids stay as they are.
func attribute(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '%' || unicode.IsControl(r) || unicode.IsSpace(r) || unicode.Is(unicode.Noncharacter_Code_Point, r) {
			out.WriteString(url.PathEscape(string(r)))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
