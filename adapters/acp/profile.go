package acp

import (
	"io"

	"github.com/turnstile/turnstile/internal/profile"
)

// MaxProfileBytes limits a file of profiles.
const MaxProfileBytes = profile.MaxBytes

// ErrProfile means that a file of profiles is malformed.
var ErrProfile = profile.ErrInvalid

// Profile is what Turnstile knows of one agent: the Names that it goes by, the levels
// of its Modes, and its quirks. A user's profile replaces a built-in one for the same
// name. The proxy's page of the manual lists the fields.
type Profile profile.Profile

// ReadProfiles reads JSON: a profile, an array of profiles, or several of either.
// Levels may go by their other names. A field that it does not know is an error,
// since a misspelt one would quietly leave an agent unguarded.
func ReadProfiles(r io.Reader) ([]Profile, error) {
	read, err := profile.Read(r)
	var profiles []Profile
	for _, p := range read {
		profiles = append(profiles, Profile(p))
	}
	return profiles, err
}
