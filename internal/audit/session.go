package audit

import (
	"cmp"
	"slices"
	"unique"

	json "github.com/goccy/go-json"

	"github.com/turnstile/turnstile/fsm"
)

// session is all that is kept of a session, which is little since there may be millions.
type session struct {
	// version is that of the last event in the current pass.
	version uint64
	leftOut bool
	// inScope says that its newest labels are in the survey's scope.
	inScope bool
	// open holds the requests that have not ended as far as the survey has read.
	open []progress
	// The labels are JSON, so that sessions with the same ones share them.
	cwd, labels unique.Handle[string]
}

func newSession() *session { return &session{cwd: unique.Make(""), labels: unique.Make("null")} }

// track keeps open up to date.
func (s *session) track(event fsm.Event) {
	if request, ok := event.Data.(fsm.PermissionRequested); ok {
		s.open = append(s.open, raised(request.Request, event.Version))
	}
	if c, changes := changeBy(event); changes {
		for i := range s.open {
			s.open[i].take(c)
		}
		s.open = slices.DeleteFunc(s.open, progress.ended)
	}
}

// place keeps inScope up to date.
func (s *session) place(event fsm.Event, scope fsm.Scope) {
	switch data := event.Data.(type) {
	case fsm.SessionInitialized:
		s.inScope = scope.Covers(data.Labels)
	case fsm.LabelsChanged:
		s.inScope = scope.Covers(data.Labels)
	}
}

// trim gives back the room of requests that have ended.
func (s *session) trim() {
	if len(s.open) <= cap(s.open)/4 {
		s.open = append([]progress(nil), s.open...)
	}
}

// lastEventOf returns the version of the last event about a request that has no end, or 0.
func (s *session) lastEventOf(permission string) uint64 {
	if i := slices.IndexFunc(s.open, func(p progress) bool { return p.permission == permission }); i >= 0 {
		return s.open[i].version
	}
	return 0
}

// locate keeps the directory and the labels up to date.
func (s *session) locate(event fsm.Event) {
	switch data := event.Data.(type) {
	case fsm.SessionInitialized:
		s.cwd, s.labels = unique.Make(data.Cwd), share(data.Labels)
	case fsm.SessionReopened:
		s.cwd = unique.Make(cmp.Or(data.Cwd, s.cwd.Value()))
	case fsm.AgentAttached:
		s.cwd = unique.Make(cmp.Or(data.Cwd, s.cwd.Value()))
	case fsm.LabelsChanged:
		s.labels = share(data.Labels)
	}
}

func share(labels map[string]string) unique.Handle[string] {
	text, _ := json.Marshal(labels) // Strings always encode.
	return unique.Make(string(text))
}

// state returns as much of the session's state as rules and filters look at.
func (s *session) state() fsm.State {
	var labels map[string]string
	_ = json.Unmarshal([]byte(s.labels.Value()), &labels) // It is what share encoded.
	return fsm.State{Summary: fsm.Summary{Labels: labels}, Cwd: s.cwd.Value()}
}
