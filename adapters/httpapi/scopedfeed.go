package httpapi

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/locks"
	"github.com/turnstile/turnstile/internal/pause"
	"github.com/turnstile/turnstile/projections"
)

// maxPlacements is how many sessions' labels a handler keeps for its streams.
const maxPlacements = 20_000

// placements tells the streams of the whole log whose events they carry. All streams
// share it, and the events themselves keep it current, so a live one seldom needs a read.
type placements struct {
	host  *turnstile.Host
	known *lru.Cache[string, placement]
	locks locks.Table
}

// placement is a session's labels at a version, which it had reached by some position.
type placement struct {
	labels   map[string]string
	version  uint64
	position eventlog.Position
	// before are the labels that the event of the version changed has replaced.
	before  map[string]string
	changed uint64
}

func newPlacements(host *turnstile.Host) *placements {
	known, _ := lru.New[string, placement](maxPlacements) // It fails only for a size below 1.
	return &placements{host: host, known: known}
}

// shows reports whether a stream that opened at a position carries an entry. It goes by
// labels that are as new as the entry and the opening, so a session's past goes with it.
// The event with which a session leaves the scope is its last.
func (p *placements) shows(ctx context.Context, scope fsm.Scope, entry turnstile.Entry, opened eventlog.Position) (bool, error) {
	event := entry.Event
	if scope.IsZero() {
		return true, nil
	}
	if event.Session == fsm.NamespaceID {
		return concerns(scope, event), nil
	}
	at, err := p.find(ctx, entry, opened)
	leaves := at.changed == event.Version && entry.Cursor.Position() > opened && scope.Covers(at.before)
	return leaves || scope.Covers(at.labels), err
}

// concerns reports whether an event of the namespace can bind a session of a scope.
func concerns(scope fsm.Scope, event fsm.Event) bool {
	switch data := event.Data.(type) {
	case fsm.PolicyApplied:
		return true
	case fsm.Frozen:
		return scope.Overlaps(data.Labels)
	case fsm.Unfrozen:
		return scope.Overlaps(data.Labels)
	}
	return false
}

func (p *placements) find(ctx context.Context, entry turnstile.Entry, opened eventlog.Position) (placement, error) {
	event, position := entry.Event, entry.Cursor.Position()
	current := func(at placement) bool { return at.version >= event.Version && at.position >= opened }
	if at, _ := p.known.Get(event.Session); current(at) {
		return at, nil
	}
	unlock, err := p.locks.Lock(ctx, event.Session)
	if err != nil {
		return placement{}, err
	}
	defer unlock()
	at, known := p.known.Get(event.Session)
	if known && event.Version == at.version+1 {
		at = at.after(event, position)
	}
	if !current(at) {
		// Even for a first event, since the rest of its commit may bring the labels.
		summary, err := p.read(ctx, event)
		if err != nil || summary.Version == 0 {
			return placement{}, err
		}
		at = placement{labels: summary.Labels, version: summary.Version, position: max(position, opened)}
	}
	p.known.Add(event.Session, at)
	return at, nil
}

func (at placement) after(event fsm.Event, position eventlog.Position) placement {
	switch event.Data.(type) {
	case fsm.LabelsChanged, fsm.SessionErased:
		at.before, at.changed = at.labels, event.Version
		at.labels = fsm.Summary{}.Evolve(event).Labels
	}
	at.version, at.position = event.Version, max(at.position, position)
	return at
}

// read waits out an outage, as the stream does. An erased or damaged session has no summary.
func (p *placements) read(ctx context.Context, event fsm.Event) (summary fsm.Summary, err error) {
	err = pause.Retry(ctx, eventlog.Transient, func() error {
		page, err := p.host.Sessions(ctx, projections.Query{Session: event.Session})
		if len(page.Items) == 0 {
			return unlessServed(page.Damaged, err)
		}
		if page.Items[0].Version < event.Version {
			return eventlog.ErrUnavailable // A deposed leader has said where the log ends.
		}
		summary = page.Items[0]
		return nil
	})
	return summary, err
}
