package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// mirrors counts those that were seen to answer a read in a log's name.
const mirrors = "mirrors that answered for a log"

// shortMirror is how many commits a mirror with a limit keeps.
const shortMirror = 10

// mirror makes a backup of a log in the usual way, with up to limit commits or 0
// for all. It returns once the mirror has begun to answer the log's direct gets.
func (c *cluster) mirror(ctx context.Context, log string, limit int64) error {
	js, err := jetstream.New(c.nc)
	if err != nil {
		return err
	}
	// With a replica on each server, it is as near to every host as the log is.
	config := jetstream.StreamConfig{Name: "MIRROR_" + log, Mirror: &jetstream.StreamSource{Name: log}, MaxMsgs: limit, Replicas: clusterSize}
	return await(ctx, recoveryLimit, "a mirror to answer for "+log, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if _, err := js.CreateStream(ctx, config); err != nil {
			return err
		}
		reply, err := c.nc.RequestWithContext(ctx, "$JS.API.DIRECT.GET."+log, []byte(`{"seq":1,"next_by_subj":">"}`))
		if err == nil && reply.Header.Get(jetstream.StreamHeader) != config.Name {
			return errors.New("the log answered itself")
		}
		return err
	})
}

// startMirrors gives the hosts' log a mirror that lacks most of it, and that of
// the erasures one that keeps all that is erased.
func (t *trial) startMirrors(ctx context.Context) error {
	if err := errors.Join(t.cluster.mirror(ctx, logStream, shortMirror), t.cluster.mirror(ctx, erasureStream, 0)); err != nil {
		return err
	}
	t.counts[mirrors] = 2
	return nil
}
