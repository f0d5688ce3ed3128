package check

import (
	"math"
	"slices"

	"github.com/turnstile/turnstile/faults/internal/history"
)

// never is the return of a command whose outcome is unknown.
const never = math.MaxInt64

// command is one call, from the history, and its commit, from the log.
type command struct {
	history.Begin
	end      history.End
	recorded []history.Fact
}

func (c *checker) indexCommands() {
	for _, line := range c.History {
		switch {
		case line.Begin != nil:
			begun := &command{Begin: *line.Begin, end: history.End{Time: never, Outcome: history.Unknown}}
			c.commands, c.byID[begun.ID] = append(c.commands, begun), begun
		case line.End != nil && line.End.Outcome != history.Unknown:
			c.byID[line.End.ID].end = *line.End
		case line.Problem != "":
			c.violate(OnlyOutageErrors, "%s", line.Problem)
		}
	}
}

// checkCommands holds what each caller was told against the log.
func (c *checker) checkCommands() {
	for _, cmd := range c.commands {
		s, outcome := c.session(cmd.Session), cmd.end.Outcome
		c.Counts[Commands(outcome)]++
		switch {
		case outcome == history.Acknowledged && !slices.Equal(cmd.end.Facts, cmd.recorded):
			c.violate(NothingLost, "%s in %s was acknowledged as %v, but the log has %v", cmd.ID, cmd.Session, cmd.end.Facts, cmd.recorded)
		case outcome == history.Acknowledged || cmd.recorded == nil:
		case outcome == history.Unknown:
			c.Counts[UnknownRecorded]++
		default:
			c.violate(NothingInvented, "%s in %s was %s (%s), but the log has %v", cmd.ID, cmd.Session, outcome, cmd.end.Error, cmd.recorded)
		}
		if _, recorded := s.keys[cmd.Key]; outcome == history.Repeated && !recorded {
			c.violate(NothingLost, "%s in %s was acknowledged by its key %s, which is not in the log", cmd.ID, cmd.Session, cmd.Key)
		}
		if winner := s.request(cmd.Permission).verdict; outcome == history.Lost && cmd.end.Winner != winner {
			c.violate(WinnerTold, "%s was told that %s %s was %s, but it was %s", cmd.ID, cmd.Session, cmd.Permission, cmd.end.Winner, winner)
		}
		if outcome == history.Fenced && cmd.Permission != "" {
			c.Counts[ReleasesFenced]++
		}
	}
}

// checkTold holds what reached each asker and agent against the log.
func (c *checker) checkTold() {
	for _, line := range c.History {
		told := line.Told
		if told == nil {
			continue
		}
		r := c.session(told.Session).request(told.Permission)
		if told.Verdict != r.verdict {
			c.violate(WinnerTold, "the asker of %s %s was told %s, but it was %s", told.Session, told.Permission, told.Verdict, r.verdict)
		}
		if told.AllowedIn == 0 {
			continue
		}
		c.Counts[AllowsDelivered]++
		if !r.allowed || r.releasedIn != told.AllowedIn {
			c.violate(OwnerOnly, "the owner of epoch %d delivered an allow of %s %s, which the log has not released", told.AllowedIn, told.Session, told.Permission)
		}
	}
}

// checkReads looks for a read that missed a write acknowledged before it began.
// A command that found nothing to do is a read too.
func (c *checker) checkReads() {
	for _, line := range c.History {
		if line.Read != nil {
			c.checkRead(*line.Read)
		}
	}
	for _, cmd := range c.commands {
		if cmd.end.Outcome == history.Unchanged {
			c.checkRead(history.Read{Time: cmd.Time, Session: cmd.Session, Version: cmd.end.Version})
		}
	}
}

func (c *checker) checkRead(read history.Read) {
	c.Counts[Reads]++
	s := c.session(read.Session)
	if read.Version > s.version {
		c.violate(NothingLost, "a read found %s at version %d, but the log ends at %d", read.Session, read.Version, s.version)
	}
	missed := slices.IndexFunc(s.commits, func(cmd *command) bool {
		return cmd.recorded[0].Version > read.Version && cmd.end.Time < read.Time
	})
	switch {
	case missed < 0:
	case slices.ContainsFunc(c.Elections, func(e Span) bool { return e.From <= read.Time && read.Time <= e.To }):
		c.Counts[StaleReads]++
	default:
		c.violate(FreshReads, "a read at %d found %s at version %d, after %s was acknowledged", read.Time, read.Session, read.Version, s.commits[missed].ID)
	}
}
