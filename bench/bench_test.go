package main

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// Each row checks what it reads and writes, so a ratio means that it worked.
func TestEveryRowRuns(t *testing.T) {
	var stdout, stderr bytes.Buffer
	if err := run(t.Context(), []string{"-small", "-json"}, &stdout, &stderr); err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	var got []ratio
	if err := json.Unmarshal(stdout.Bytes(), &got); err != nil {
		t.Fatalf("stdout is not only JSON: %v\n%s", err, &stdout)
	}
	_, missing := postgresDir()
	for _, row := range rows() {
		i := slices.IndexFunc(got, func(r ratio) bool { return r.Name == row.name })
		switch {
		case strings.HasPrefix(row.name, "postgres-") && missing != nil:
			if i >= 0 || !strings.Contains(stderr.String(), "PostgreSQL is not installed") {
				t.Errorf("the lack of PostgreSQL was not reported:\n%s", &stderr)
			}
		case i < 0:
			t.Errorf("%s is missing", row.name)
		case got[i].Ratio <= 0 || math.IsInf(got[i].Ratio, 0):
			t.Errorf("%s has the ratio %v", row.name, got[i].Ratio)
		}
	}
}

func TestOnlyRunsOneRow(t *testing.T) {
	var stdout bytes.Buffer
	if err := run(t.Context(), []string{"-small", "-only", "append-8"}, &stdout, io.Discard); err != nil {
		t.Fatal(err)
	}
	if table := stdout.String(); strings.Count(table, "commands/s") != 1 || !strings.Contains(table, "append-8") {
		t.Errorf("the table is not that of one row:\n%s", table)
	}
}

func TestAnUnknownRowListsTheKnownOnes(t *testing.T) {
	err := run(t.Context(), []string{"-only", "append-2"}, io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "append-512") {
		t.Errorf("got %v", err)
	}
}

func TestARatioIsTheMedianOfTheRounds(t *testing.T) {
	r := result{row: row{target: atLeast(2.5)}, samples: samples{turnstile: []float64{10, 90, 6}, baseline: []float64{5, 10, 6}}}
	if r.ratio() != 2 || r.verdict() != "MISSED" {
		t.Errorf("got %v, %s", r.ratio(), r.verdict())
	}
	if r.target = atMost(2); r.verdict() != "met" {
		t.Errorf("a ratio at its bound is %s", r.verdict())
	}
}

func TestABaselineWritesTheBytesOfRealCommits(t *testing.T) {
	stored, err := payloads(t.Context())
	if err != nil || len(stored) != cycle {
		t.Fatalf("got %d payloads, %v", len(stored), err)
	}
	for i, event := range []string{"permission_requested", "permission_resolved", "activity_reported", "mode_changed"} {
		if !bytes.Contains(stored[i], []byte(event)) {
			t.Errorf("payload %d is no %s: %s", i, event, stored[i])
		}
		t.Logf("%s: %d bytes", event, len(stored[i]))
	}
}
