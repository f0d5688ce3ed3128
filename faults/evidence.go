package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/faults/internal/check"
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

func readLog(ctx context.Context, reader *turnstile.Host) ([]fsm.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, recoveryLimit)
	defer cancel()
	var events []fsm.Event
	for entry, err := range reader.Events(ctx, eventlog.Cursor{}) {
		if err != nil {
			return nil, fmt.Errorf("read the log: %w", err)
		}
		events = append(events, entry.Event)
	}
	return events, nil
}

// readHistories returns what every life of every host reported.
func readHistories(dir string) ([]history.Line, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "host*.jsonl"))
	if err != nil {
		return nil, err
	}
	var lines []history.Line
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for text := range bytes.Lines(data) {
			var line history.Line
			if err := json.Unmarshal(text, &line); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			lines = append(lines, line)
		}
	}
	return lines, nil
}

// countGrouped shows whether the load made the log group its commits. No API
// tells, but the server stores the header of each message of a batch.
func countGrouped(dir string) (count int) {
	for _, store := range []string{"", nodeName(0)} {
		blocks, _ := filepath.Glob(filepath.Join(dir, storeDir, store, "jetstream", "*", "streams", logStream, "msgs", "*.blk"))
		for _, block := range blocks {
			data, _ := os.ReadFile(block) // What is unreadable counts for nothing.
			count += bytes.Count(data, []byte("Nats-Batch-Sequence"))
		}
	}
	return count
}

// writeVerdict adds the log and the violations to the evidence of a failed trial.
func writeVerdict(dir string, log []fsm.Event, violations []check.Violation) error {
	var events, verdict bytes.Buffer
	for _, event := range log {
		if err := json.NewEncoder(&events).Encode(event); err != nil {
			return err
		}
	}
	for _, violation := range violations {
		fmt.Fprintln(&verdict, violation)
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "events.jsonl"), events.Bytes(), 0o600),
		os.WriteFile(filepath.Join(dir, "violations.txt"), verdict.Bytes(), 0o600),
	)
}
