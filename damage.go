package turnstile

import (
	"context"
	"fmt"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/projections"
)

// maxNamedSessions bounds how many sessions one error names.
const maxNamedSessions = 10

// syncPastErasures syncs a runner, and returns the sessions that it has set aside.
func syncPastErasures(ctx context.Context, runner *projections.Runner) ([]projections.Damage, error) {
	err := runner.Sync(ctx)
	if err == nil && len(runner.Damaged()) > 0 {
		// A purge that overtakes a reader looks like damage until its tombstone is read.
		err = runner.Sync(ctx)
	}
	return runner.Damaged(), err
}

// damageError names the sessions that some work had to leave out. It is nil for none.
func damageError(doing string, damaged []projections.Damage) error {
	if len(damaged) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w: left out %s; verify lists the causes and their remedies", doing, eventlog.ErrCorrupt, nameDamaged(damaged))
}

func nameDamaged(damaged []projections.Damage) string {
	var names []string
	for _, damage := range damaged {
		if damage.Session == "" {
			names = append(names, fmt.Sprintf("the commit at position %d", damage.Position))
		} else {
			names = append(names, fmt.Sprintf("session %q", damage.Session))
		}
	}
	return nameSome(names)
}

func nameSome(names []string) string {
	text := strings.Join(names[:min(len(names), maxNamedSessions)], ", ")
	if more := len(names) - maxNamedSessions; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
