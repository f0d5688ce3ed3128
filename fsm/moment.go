package fsm

import (
	"strconv"
	"strings"
	"time"
)

// Moment is a point in a session's history: a time if Timed, and otherwise a version.
type Moment struct {
	Version uint64
	Time    time.Time
	Timed   bool
}

// ParseMoment reads a version, or a time in RFC 3339. Its error matches [ErrInvalid].
func ParseMoment(text string) (Moment, error) {
	if version, err := strconv.ParseUint(text, 10, 64); err == nil {
		return Moment{Version: version}, nil
	}
	// RFC 3339 allows lower case, and a space for the T.
	strict := strings.ToUpper(text)
	if date, clock, _ := strings.Cut(strict, " "); len(date) == len(time.DateOnly) {
		strict = date + "T" + clock
	}
	// In a URL, the plus sign of a zone arrives as a space unless the client escaped it.
	strict = strings.ReplaceAll(strict, " ", "+")
	instant, err := time.Parse(time.RFC3339, strict)
	if err != nil {
		return Moment{}, failf(ErrInvalid, "%.80q is neither a version nor a time such as 2026-01-02T15:04:05Z", text)
	}
	return Moment{Time: instant, Timed: true}, nil
}
