package audit_test

import (
	"bytes"
	"encoding/csv"
	"slices"
	"testing"
	"time"

	"github.com/turnstile/turnstile/internal/audit"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

func TestACellIsOnlyText(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-rf": "'-rf", "@SUM(A1)": "'@SUM(A1)", "  =1": "'  =1", "＝1": "'＝1",
		"\t=1": `\t=1`, "a\r\n=1": `a\r\n=1`, "\x1b[2J": `\x1b[2J`, `a",=1`: `a",=1`, "ls -l": "ls -l", "": "",
		"ls;=1;@A": "ls;'=1;'@A", "ls; =1": "ls;' =1", `ls;"-1"`: `ls;'"-1"`, `find -exec a \; -print; ls`: `find -exec a \; -print; ls`,
	} {
		var out bytes.Buffer
		w := audit.NewCSV(&out)
		testkit.OK(t, w.Add(projections.AuditRow{Session: text, AuditEntry: projections.AuditEntry{Title: text, Command: text}}))
		testkit.OK(t, w.End())
		lines := testkit.Must(csv.NewReader(&out).ReadAll())
		for _, column := range []string{"session", "title", "command"} {
			testkit.Same(t, lines[1][slices.Index(lines[0], column)], want)
		}
	}
}

func TestTimesAreReadAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, time.March, 31, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"720h": "2026-03-01 12:00:00", "30d": "2026-03-01 12:00:00", "1h30m": "2026-03-31 10:30:00",
		"2026-01-02": "2026-01-02 00:00:00", "2026-01-02 15:04": "2026-01-02 15:04:00", "2026-01-02T15:04:05": "2026-01-02 15:04:05",
		"2026-01-02T15:04:05+02:00": "2026-01-02 13:04:05", "2026-01-02T15:04:05 02:00": "2026-01-02 13:04:05",
	} {
		testkit.Same(t, testkit.Must(audit.ParseTime("since", text, now)).UTC().Format(time.DateTime), want)
	}
	for _, text := range []string{"yesterday", "-1h", "30", "2026", "2026-02-30", "d"} {
		if got, err := audit.ParseTime("since", text, now); err == nil {
			t.Errorf("%q is %s", text, got)
		}
	}
}
