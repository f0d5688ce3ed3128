package main

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnstile/turnstile"
)

const (
	shortSession = 100
	// longestTail takes a session of 100,000 events to just before its next snapshot.
	longestTail = 95
)

// loadRow has a long session with some events more.
func loadRow(more int) measure {
	return func(ctx context.Context, t *trial) (samples, error) { return t.loads(ctx, t.longSession+more) }
}

func (t *trial) loads(ctx context.Context, long int) (samples, error) {
	dir, err := t.tempDir()
	if err != nil {
		return samples{}, err
	}
	lengths := []int{long, shortSession, 0}
	// One session cannot share its syncs, so the store is filled without them.
	err = t.scoped(func(filling *trial) error {
		log, _, err := filling.serve(ctx, server.Options{StoreDir: dir})
		if err != nil {
			return err
		}
		return withHost(log, func(host *turnstile.Host) error {
			return each(len(lengths), 1, func(i int) error { return (&script{id: sessionID(i)}).grow(ctx, host, lengths[i]) })
		})
	})
	if err != nil {
		return samples{}, err
	}
	log, err := t.openStore(ctx, dir)
	if err != nil {
		return samples{}, err
	}
	// With room for one session, reading the third makes the next load a cold one.
	host, err := t.newHost(log, turnstile.WithCacheSize(1))
	if err != nil {
		return samples{}, err
	}
	loads := func(i int) side {
		return func(ctx context.Context) (float64, error) {
			return t.medianTime(func() (time.Duration, error) {
				if _, err := host.Session(sessionID(2)).State(ctx); err != nil {
					return 0, err
				}
				return timed(func() error {
					state, err := host.Session(sessionID(i)).State(ctx)
					if err == nil && state.Version != uint64(lengths[i]) {
						err = fmt.Errorf("loaded version %d, not %d", state.Version, lengths[i])
					}
					return err
				})
			})
		}
	}
	return t.compare(ctx, t.rounds, loads(0), loads(1))
}
