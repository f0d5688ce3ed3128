package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

const (
	// pageSize is the length of a page, and how many sessions of an archive have the rare
	// label, and how many are closed.
	pageSize = 100
	// logSubjects starts the subjects of the default namespace's sessions.
	logSubjects = "turnstile.default.log."
	// inFlight is how many commits of an archive are published before their acknowledgements are awaited.
	inFlight = 2048
)

var (
	commonLabels = map[string]string{"team": "storage"}
	rareLabels   = map[string]string{"ticket": "rare"}
)

// archiveDir returns a store of very many sessions with little history, and all its
// checkpoints. It is built once in a run.
func (b *bench) archiveDir(ctx context.Context, sessions int) (string, error) {
	dir := filepath.Join(b.dir, "archive-"+strconv.Itoa(sessions))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	unfinished := dir + ".tmp"
	took, err := timed(func() error {
		return b.scoped(func(t *trial) error { return t.buildArchive(ctx, unfinished, sessions) })
	})
	if err != nil {
		return "", fmt.Errorf("build an archive of %d sessions: %w", sessions, err)
	}
	fmt.Fprintf(b.progress, "built an archive of %d sessions (%s)\n", sessions, took.Round(time.Second))
	return dir, os.Rename(unfinished, dir)
}

// buildArchive publishes copies of real commits to a server that does not sync, which
// takes a tenth of the time that commands would.
func (t *trial) buildArchive(ctx context.Context, dir string, sessions int) error {
	log, s, err := t.serve(ctx, server.Options{StoreDir: dir})
	if err != nil {
		return err
	}
	nc, err := t.connectInProcess(s)
	if err != nil {
		return err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	c := copier{js: js}
	if err := c.fill(ctx, sessions); err != nil {
		return err
	}
	return withHostWithoutSweep(log, func(host *turnstile.Host) error {
		read, err := host.Rebuild(ctx)
		if err == nil && read.Sessions != sessions {
			err = fmt.Errorf("it holds %d", read.Sessions)
		}
		return err
	})
}

func withHostWithoutSweep(log eventlog.Log, job func(*turnstile.Host) error) error {
	host, err := turnstile.New(log, turnstile.WithoutSweep())
	if err != nil {
		return err
	}
	defer host.Close()
	return job(host)
}

// copier is the only writer of a new log, and so knows each commit's sequence.
type copier struct {
	js        jetstream.JetStream
	published uint64
	awaited   []jetstream.PubAckFuture
}

// fill gives every session a common label. Of the same few at any size, some have a rare
// label too and some are closed. One in waitingEvery has a pending request.
func (c *copier) fill(ctx context.Context, sessions int) error {
	histories := map[string][][]byte{}
	for kind, commands := range map[string][]fsm.Command{
		"idle": nil, "waiting": {request(0)}, "rare": {fsm.Label{Labels: rareLabels}}, "closed": {fsm.Close{}},
	} {
		var err error
		histories[kind], err = modelHistory(ctx, commands)
		if err != nil {
			return err
		}
	}
	for i := range sessions {
		kind := "idle"
		switch rareEvery := sessions / pageSize; {
		case i%rareEvery == 1:
			kind = "rare"
		case i%rareEvery == 2:
			kind = "closed"
		case i%waitingEvery == 0:
			kind = "waiting"
		}
		if err := c.copy(ctx, sessionID(i), histories[kind]); err != nil {
			return err
		}
	}
	return c.settle(ctx)
}

// modelSession is the id in a history that is to be copied.
const modelSession = "sess_model"

// modelHistory returns the stored commits of a session that opens and runs some commands.
func modelHistory(ctx context.Context, commands []fsm.Command) (stored [][]byte, err error) {
	log := memlog.New()
	defer log.Close()
	first := opening()
	first.Labels = commonLabels
	err = withHostWithoutSweep(log, func(host *turnstile.Host) error {
		for _, command := range append([]fsm.Command{first}, commands...) {
			if _, err := host.Session(modelSession).Do(ctx, command); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for commit, err := range log.Read(ctx, modelSession, 0) {
		var data []byte
		if err == nil {
			data, err = eventlog.Encode(commit)
		}
		if err != nil {
			return nil, err
		}
		stored = append(stored, data)
	}
	return stored, nil
}

func (c *copier) copy(ctx context.Context, session string, history [][]byte) error {
	var previous uint64
	for _, commit := range history {
		msg := &nats.Msg{Subject: logSubjects + session, Data: bytes.ReplaceAll(commit, []byte(modelSession), []byte(session))}
		ack, err := c.js.PublishMsgAsync(msg, jetstream.WithExpectLastSequencePerSubject(previous))
		if err != nil {
			return err
		}
		c.awaited = append(c.awaited, ack)
		c.published++
		previous = c.published
	}
	if len(c.awaited) < inFlight {
		return nil
	}
	return c.settle(ctx)
}

func (c *copier) settle(ctx context.Context) error {
	for _, ack := range c.awaited {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	c.awaited = c.awaited[:0]
	return nil
}
