// Package codec turns the events of package fsm into stored commits, and back.
package codec

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"

	json "github.com/goccy/go-json"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// Commit returns the commit for the events of one decision by an actor.
func Commit(actor fsm.Actor, events []fsm.Event) (eventlog.Commit, error) {
	first, last := &events[0], &events[len(events)-1]
	// A commit that uses nothing new is one of the first format, which its exports can hold.
	format := minWriter(events)
	commit := eventlog.Commit{
		Format: format, MinWriter: format, ID: NewID(),
		Session: first.Session, Version: first.Version, Time: first.Time,
		Actor: eventlog.Actor(actor), Trace: first.Trace, Records: make([]eventlog.Record, len(events)),
	}
	var err error
	for i := range events {
		record := &commit.Records[i]
		record.Type = events[i].Type()
		if events[i].Actor != actor {
			record.Actor = eventlog.Actor(events[i].Actor)
		}
		if record.Data, err = json.MarshalWithOption(events[i].Data, json.DisableHTMLEscape()); err != nil {
			return commit, fmt.Errorf("encode %s event: %w", record.Type, err)
		}
	}
	if last.Note != (fsm.Note{}) {
		commit.Meta, err = json.Marshal(last.Note)
	}
	return commit, err
}

// firstFormat is that of the first release, whose writers may follow most events.
const firstFormat = 1

// restrictive is a payload that not every writer may follow. See [fsm.Payload].
type restrictive interface{ MinWriter() int }

// minWriter returns the highest format that events ask for. It is not simply the
// current one, so that earlier releases can go on with sessions that use nothing new.
func minWriter(events []fsm.Event) int {
	format := firstFormat
	for i := range events {
		if payload, ok := events[i].Data.(restrictive); ok {
			format = max(format, payload.MinWriter())
		}
	}
	return format
}

// NewID returns 96 random bits as 16 characters that are safe anywhere.
func NewID() string {
	var id [12]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// Event decodes one stored event.
func Event(stored eventlog.Event) (fsm.Event, error) {
	event := fsm.Event{
		Session: stored.Session, Version: stored.Version, Time: stored.Time,
		Actor: fsm.Actor(stored.Actor), Trace: stored.Trace, Last: stored.Last,
	}
	var err error
	event.Data, err = fsm.DecodePayload(stored.Type, stored.Data, json.Unmarshal)
	if err == nil && len(stored.Meta) > 0 {
		var note fsm.Note
		err = json.Unmarshal(stored.Meta, &note)
		event.Note = note
	}
	if err != nil {
		return event, fmt.Errorf("%w: version %d of session %q: %w", eventlog.ErrCorrupt, stored.Version, stored.Session, err)
	}
	return event, nil
}

// Events decodes a commit that should follow a session's version.
func Events(commit eventlog.Commit, after uint64) ([]fsm.Event, error) {
	events := make([]fsm.Event, len(commit.Records))
	for i := range events {
		var err error
		if events[i], err = Event(commit.Event(i)); err != nil {
			return nil, err
		}
	}
	return events, CheckOrder(events[0], after)
}

// State decodes a snapshot.
func State(snapshot []byte) (fsm.State, error) { return fsm.DecodeSnapshot(snapshot, json.Unmarshal) }

// CheckOrder reports a gap or a repeat before an event. A tombstone may follow
// a gap, since what lay below it is purged.
func CheckOrder(event fsm.Event, after uint64) error {
	if _, erased := event.Data.(fsm.SessionErased); event.Version == after+1 || erased && event.Version > after {
		return nil
	}
	return fmt.Errorf("%w: in session %q, version %d follows version %d", eventlog.ErrCorrupt, event.Session, event.Version, after)
}
