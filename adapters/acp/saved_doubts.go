package acp

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// doubts keeps the replies that may have changed a session, and without their
// requests do not say how, until the agent tells the state again.
type doubts struct {
	sessions map[string]*doubt
	// Some agents report a setting just before they confirm its set, and some just after.
	// So a report explains one empty result next to it. Echoed says that the last message
	// was a report, and has explained none.
	echoed bool
	// ifExplained has the doubts as they were before the last message, if that was an
	// empty result. Upcoming holds them until that message has been followed.
	ifExplained, upcoming map[string]doubt
}

type doubt struct {
	// These say which settings the agent has reported.
	hasMode, hasModel bool
	// These are the lines since which something is unknown, or 0.
	mode, model, turn int
}

func newDoubts() doubts { return doubts{sessions: map[string]*doubt{}} }

func (d *doubts) of(session string) *doubt {
	if d.sessions[session] == nil {
		d.sessions[session] = &doubt{}
	}
	return d.sessions[session]
}

// confirmed notes an empty result, which is all that a set of a mode or model gets.
func (d *doubts) confirmed(sessions []string, line int) {
	if d.echoed {
		return
	}
	d.upcoming = map[string]doubt{}
	for _, session := range sessions {
		s := d.of(session)
		d.upcoming[session] = *s
		if s.hasMode {
			s.mode = cmp.Or(s.mode, line)
		}
		if s.hasModel {
			s.model = cmp.Or(s.model, line)
		}
	}
}

// failed notes an error, which may be a prompt's and so end the open requests.
func (d *doubts) failed(sessions []string, line int) {
	for _, session := range sessions {
		d.of(session).turn = line
	}
}

// follow lifts the doubts that the calls of a message settle.
func (d *doubts) follow(m message, calls []turnstile.Call) {
	explained := d.ifExplained
	d.ifExplained, d.upcoming = d.upcoming, nil
	reports := !m.IsReply() && slices.ContainsFunc(calls, isReport)
	d.echoed = reports && len(explained) == 0
	if reports {
		for session, before := range explained {
			*d.of(session) = before
		}
	}
	for _, call := range calls {
		switch c := call.Command.(type) {
		case fsm.Open:
			d.of(call.Session).reported(c.Report)
			d.of(call.Session).turn = 0
		case fsm.Report:
			d.of(call.Session).reported(c)
		case fsm.EndTurn:
			d.of(call.Session).turn = 0
		}
	}
}

func isReport(call turnstile.Call) bool {
	_, ok := call.Command.(fsm.Report)
	return ok
}

func (s *doubt) reported(report fsm.Report) {
	if report.Mode != "" {
		s.hasMode, s.mode = true, 0
	}
	if report.Model != "" {
		s.hasModel, s.model = true, 0
	}
}

func (d *doubts) first() (line int, err error) {
	const missing, remedy = "the request for this reply is missing", "the rest is recorded; to be sure, " + remedyBoth
	for _, session := range slices.Sorted(maps.Keys(d.sessions)) {
		s := d.sessions[session]
		if line := cmp.Or(s.mode, s.model); line > 0 {
			return line, fmt.Errorf("%s, and it may have changed the mode or model of %.80q; %s", missing, session, remedy)
		}
		if s.turn > 0 {
			return s.turn, fmt.Errorf("%s, and it may have ended the turn of %.80q; %s", missing, session, remedy)
		}
	}
	return 0, nil
}
