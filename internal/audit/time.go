package audit

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// ParseTime reads a time, a date, or an age such as 720h or 30d. What names no zone is in UTC,
// as all times are printed. An empty text is the zero time. The error starts with the name.
func ParseTime(name, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	count, inDays := strings.CutSuffix(text, "d")
	if days, err := strconv.ParseUint(count, 10, 16); err == nil && inDays {
		return now.UTC().AddDate(0, 0, -int(days)), nil
	}
	for _, omitted := range []string{"", "Z", ":00Z", "T00:00:00Z"} {
		if moment, err := fsm.ParseMoment(text + omitted); err == nil && moment.Timed {
			return moment.Time, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is %.80q; give a time such as 2026-01-02T15:04:05Z, a date, or an age such as 720h or 30d", name, text)
}
