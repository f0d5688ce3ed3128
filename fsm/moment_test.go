package fsm_test

import (
	"errors"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

func TestAMomentIsAVersionOrATime(t *testing.T) {
	instant := fsm.Moment{Time: time.Date(2026, 1, 2, 15, 4, 5, 0, time.UTC), Timed: true}
	for text, want := range map[string]fsm.Moment{
		"0":                         {},
		"12":                        {Version: 12},
		"0001-01-01T00:00:00Z":      {Timed: true},
		"2026-01-02T15:04:05Z":      instant,
		"2026-01-02t15:04:05z":      instant,
		"2026-01-02 15:04:05Z":      instant,
		"2026-01-02T17:04:05+02:00": instant,
		"2026-01-02T17:04:05 02:00": instant,
		"2026-01-02 17:04:05 02:00": instant,
	} {
		got, err := fsm.ParseMoment(text)
		if err != nil || got.Version != want.Version || got.Timed != want.Timed || !got.Time.Equal(want.Time) {
			t.Errorf("%q is %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1", "yesterday", "2026-01-02", "2026-01-02 15:04:05"} {
		if _, err := fsm.ParseMoment(text); !errors.Is(err, fsm.ErrInvalid) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
