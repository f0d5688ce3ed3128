package main

import (
	"context"
	"fmt"
	"time"
)

// row is one measure, and the ratio of Turnstile to its baseline that it should reach.
type row struct {
	name, unit string
	target     target
	measure    measure
}

type measure func(context.Context, *trial) (samples, error)

func rows() []row {
	// A cost per session that is flat still moves by this much from run to run.
	flat := atMost(1.25)
	return []row{
		{"append-1", "commands/s", atLeast(0.85), appendRow(1)},
		{"append-8", "commands/s", atLeast(1.3), appendRow(8)},
		{"append-64", "commands/s", atLeast(3), appendRow(64)},
		{"append-512", "commands/s", atLeast(5), appendRow(512)},
		{"batched-512", "commands/s", atLeast(0.25), batchedRow(512)},
		{"postgres-1", "commands/s", atLeast(0.7), postgresRow(1)},
		{"postgres-8", "commands/s", atLeast(0.7), postgresRow(8)},
		{"postgres-64", "commands/s", atLeast(1.3), postgresRow(64)},
		{"postgres-512", "commands/s", atLeast(2), postgresRow(512)},
		{"cluster-64", "commands/s", atLeast(0.8), clusterRow(64)},
		{"conflicts-64", "commands/s", atLeast(0.8), conflictRow(64)},
		{"conflicts-512", "commands/s", atLeast(0.8), conflictRow(512)},
		{"policy-64", "commands/s", atLeast(0.9), governedRow(64)},
		{"judge-1000", "µs", atMost(1), judgeRow},
		{"answer", "ms", atMost(2.5), answerRow},
		{"answer-link", "ms", atMost(2.5), linkAnswerRow},
		{"answer-watched", "ms", atMost(1.5), watchedRow},
		{"load", "ms", atMost(2), loadRow(0)},
		{"load-longest-tail", "ms", atMost(2), loadRow(longestTail)},
		{"fleet-50", "commands/s", atLeast(0.8), besideProxiesRow},
		{"fleet-bytes", "B/commit", atMost(1.5), fleetBytesRow},
		{"fleet-messages", "messages/s", atMost(1), fleetMessagesRow},
		{"proxy", "chunks/s", atLeast(0.7), proxyRow},
		{"cli", "ms", atMost(0.1), cliRow},
		{"hook", "ms", atMost(1), hookRow(unheldStore)},
		{"hook-held", "ms", atMost(1), hookRow(heldStore)},
		{"hook-nats", "ms", atMost(1), hookRow(natsStore)},
		{"rebuild", "commits/s", atLeast(0.5), rebuildRow},
		{"heap-idle", "B/session", atMost(1), idleHeapRow},
		{"heap-host", "MiB", flat, hostHeapRow},
		{"growth-create", "µs/session", flat, createGrowthRow},
		{"growth-rebuild", "µs/session", flat, rebuildGrowthRow},
		{"growth-heap", "B/session", flat, heapGrowthRow},
		{"list-growth", "ms", atMost(2), listGrowthRow},
		{"erase-growth", "ms", atMost(2), eraseGrowthRow},
		{"erase-growth-cli", "ms", atMost(2), eraseProcessGrowthRow},
		{"prune", "sessions/s", atLeast(1), pruneRow},
		{"heap-audit", "MiB", flat, requestsHeapRow(auditAll)},
		{"heap-replay", "MiB", flat, requestsHeapRow(replayAll)},
		{"heap-replay-sessions", "B/session", atMost(1), replaySessionsRow},
	}
}

// scale is the size of every row.
type scale struct {
	// A row has rounds of one turn for each side, or slowRounds where a turn
	// goes through a whole fleet. A turn that is not a fixed job lasts for turn.
	rounds, slowRounds int
	turn               time.Duration
	// ages is how many different ages the sessions of an append row start at.
	ages int
	// proxies is the size of an idle fleet.
	proxies int

	fleet, watched, longSession, chunks int
	// archive is how many sessions the largest store has.
	archive int
}

func fullScale() scale {
	return scale{
		rounds: 5, slowRounds: 3, turn: 1500 * time.Millisecond, ages: 128, proxies: 50,
		fleet: 100_000, watched: 10_000, longSession: 100_000, chunks: 300_000,
		archive: 1_000_000,
	}
}

func smallScale() scale {
	return scale{
		rounds: 1, slowRounds: 1, turn: 30 * time.Millisecond, ages: 2, proxies: 2,
		fleet: 500, watched: 50, longSession: 400, chunks: 1000,
		archive: 1000,
	}
}

// target is a bound on a ratio.
type target struct {
	bound float64
	upper bool
}

func atLeast(bound float64) target { return target{bound, false} }
func atMost(bound float64) target  { return target{bound, true} }

func (t target) metBy(ratio float64) bool {
	if t.upper {
		return ratio <= t.bound
	}
	return ratio >= t.bound
}

func (t target) String() string {
	if t.upper {
		return fmt.Sprint("≤ ", t.bound)
	}
	return fmt.Sprint("≥ ", t.bound)
}
