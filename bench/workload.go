package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

// The commands that a session goes through, again and again. Each makes a commit
// of one event.
const (
	stepAsk = iota
	stepAllow
	stepActivity
	stepSetMode
	cycle
)

// crowd is how many sessions are written at once where a store is only being filled.
const crowd = 512

func sessionID(i int) string { return fmt.Sprintf("sess_%08d", i) }

func opening() fsm.Init {
	return fsm.Init{
		Agent: "bench", Cwd: "/home/operator/project", Mode: "ask", Model: "glm-5.1",
		Modes: []fsm.Choice{{ID: "ask", Level: fsm.LevelAsk}, {ID: "plan"}, {ID: "autoEdit"}},
	}
}

func request(n int) fsm.Ask {
	return fsm.Ask{
		Title: "Run the tests of the storage package", Kind: fsm.KindExecute, Tool: "Bash", ToolCall: "call_" + strconv.Itoa(n),
		Input: json.RawMessage(`{"command":"go test -race -count=1 ./internal/storage/...","description":"Run the tests","timeout":120000}`),
	}
}

// script is a session, and how far it has come in the workload.
type script struct {
	id   string
	done int
}

func (s *script) command() fsm.Command {
	switch round := s.done / cycle; s.done % cycle {
	case stepAsk:
		return request(round)
	case stepAllow:
		return fsm.Answer{Permission: "p" + strconv.Itoa(round+1), Effect: fsm.Allow}
	case stepActivity:
		return fsm.ReportActivity{Content: strings.Repeat("The tests pass. ", 16), ToolCall: "call_" + strconv.Itoa(round)}
	default:
		return fsm.Set{Setting: fsm.SettingMode, Value: [...]string{"plan", "ask"}[round%2]}
	}
}

// step runs the session's next command, and returns the version that it leads to.
func (s *script) step(ctx context.Context, host *turnstile.Host) (uint64, error) {
	result, err := host.Session(s.id).Do(ctx, s.command())
	if err == nil && len(result.Events) != 1 {
		err = fmt.Errorf("command %d of %s made %d events, not 1", s.done, s.id, len(result.Events))
	}
	s.done++
	return result.State.Version, err
}

// grow creates the session, and runs it until it has some number of events.
func (s *script) grow(ctx context.Context, host *turnstile.Host, events int) error {
	result, err := host.Session(s.id).Do(ctx, opening())
	for version := result.State.Version; err == nil && version < uint64(events); {
		version, err = s.step(ctx, host)
	}
	return err
}

// payloads returns the stored bytes of one cycle's commits, for a baseline to write.
func payloads(ctx context.Context) (stored [][]byte, err error) {
	log := memlog.New()
	defer log.Close()
	s := script{id: sessionID(0)}
	err = withHost(log, func(host *turnstile.Host) error {
		err := s.grow(ctx, host, 0)
		for err == nil && s.done < cycle {
			_, err = s.step(ctx, host)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for commit, err := range log.Read(ctx, s.id, 0) {
		var data []byte
		if err == nil {
			data, err = eventlog.Encode(commit)
		}
		if err != nil {
			return nil, err
		}
		stored = append(stored, data)
	}
	return stored[1:], nil
}

// withHost runs a job on a host with the default settings, and closes that.
func withHost(log eventlog.Log, job func(*turnstile.Host) error) error {
	host, err := turnstile.New(log)
	if err != nil {
		return err
	}
	return errors.Join(job(host), host.Close())
}

// each does a job for every number below n, on some workers at once.
func each(n, workers int, job func(i int) error) error {
	var group errgroup.Group
	var next atomic.Int64
	for range min(n, workers) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := job(i); err != nil {
					next.Store(int64(n))
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
