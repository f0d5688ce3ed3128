package checkpoint

import (
	"context"
	"regexp"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
)

// Names lists the checkpoints in the bucket, whether or not they are good.
func (s Store) Names(ctx context.Context) ([]string, error) {
	keys, err := s.Log.Bucket(s.Bucket).Keys(ctx, headerPrefix)
	for i, key := range keys {
		keys[i] = strings.TrimPrefix(key, headerPrefix)
	}
	return keys, err
}

// BuiltIn starts the names of the project's own projections, so that a new version
// of one cannot take the name of a user's.
const BuiltIn = "turnstile."

// withRows matches the names of the built-in projections whose data is a JSON object
// with a member for each session, and holds nothing of a session outside its member.
// Each must restore from a member that is [Forgotten].
var withRows = regexp.MustCompile(`^turnstile\.(sessions|inbox|queue|audit|activity|watchlist)\.`)

// HasRows reports whether the checkpoints of a name are stored as [Rows].
func (s Store) HasRows(name string) bool {
	// A snapshot has its session's name, which can be any.
	return s.Bucket == eventlog.Checkpoints && withRows.MatchString(name)
}

// retired matches the names that the built-in projections had in the first release.
// It could take a mirror's answers for the log's, so a checkpoint of theirs may have
// skipped any commit, a tombstone too.
var retired = regexp.MustCompile(`^((sessions|inbox|agenda)\.1|(audit|activity)\.1\.keep-?\d+)$`)

// DropRetired deletes the checkpoints of earlier versions of the built-in projections.
func (s Store) DropRetired(ctx context.Context) error {
	names, err := s.Names(ctx)
	for _, name := range names {
		if err == nil && retired.MatchString(name) {
			err = s.Delete(ctx, name)
		}
	}
	return err
}
