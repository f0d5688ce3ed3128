package erase

import (
	"context"
	"errors"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/internal/states"
)

// end is how a session's history ends.
type end struct {
	position  eventlog.Position
	version   uint64
	minWriter int
	// damaged says that a commit is unreadable or missing.
	damaged bool
	// erased says that there is a tombstone, and unpurged that earlier commits are still stored.
	erased, unpurged bool
}

// findEnds asks the log itself, since no projection keeps an erased session.
func findEnds(ctx context.Context, reader pass.Reader) (map[string]end, error) {
	ends := map[string]end{}
	for commit, err := range reader.Commits(ctx, 0) {
		damage, damaged := errors.AsType[*eventlog.CorruptError](err)
		if damaged {
			commit.Session = damage.Session
		} else if err != nil {
			return nil, err
		}
		e, seen := ends[commit.Session]
		if damaged {
			e.damaged = true
		} else {
			e.follow(commit, seen)
		}
		// The id would otherwise keep its whole commit in memory.
		ends[strings.Clone(commit.Session)] = e
	}
	return ends, nil
}

func (e *end) follow(commit eventlog.Commit, afterOthers bool) {
	e.damaged = e.damaged || commit.Version != e.version+1
	e.position = commit.Position
	e.version = commit.Version + uint64(len(commit.Records)) - 1
	e.minWriter = max(e.minWriter, commit.MinWriter)
	if states.IsTombstone(commit) {
		e.erased, e.unpurged = true, afterOthers
	}
}
