// Package corruption words the errors of work that goes on past damaged sessions.
// However many there are, an error names only a few.
package corruption

import (
	"fmt"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// maxNamedSessions bounds how many sessions one error names.
const maxNamedSessions = 10

// LeftOut names the sessions that some work had to leave out. It is nil for none.
func LeftOut(doing string, damaged []projections.Damage) error {
	if len(damaged) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w: left out %s; verify lists the causes and their remedies", doing, eventlog.ErrCorrupt, Name(damaged))
}

// Name lists damaged sessions, and damaged commits whose session is unknown.
func Name(damaged []projections.Damage) string {
	var names []string
	for _, damage := range damaged {
		switch damage.Session {
		case "":
			names = append(names, fmt.Sprintf("the commit at position %d", damage.Position))
		case fsm.NamespaceID:
			names = append(names, "the namespace's policy and freezes")
		default:
			names = append(names, fmt.Sprintf("session %q", damage.Session))
		}
	}
	return NameSome(names)
}

// NameSome lists the first names, and counts the rest.
func NameSome(names []string) string {
	text := strings.Join(names[:min(len(names), maxNamedSessions)], ", ")
	if more := len(names) - maxNamedSessions; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// Cause returns the words that an error adds to [eventlog.ErrCorrupt].
func Cause(err error) string {
	return strings.TrimPrefix(err.Error(), eventlog.ErrCorrupt.Error()+": ")
}
