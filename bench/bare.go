package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	bareStream = "BARE"
	// logStream holds the commits of the default namespace.
	logStream = "TURNSTILE_LOG_default"
	// codeTryAgain is a cluster's answer while the subject's last write is in flight.
	codeTryAgain jetstream.ErrorCode = 10164
)

// bare is the least that an event store on JetStream does: it publishes ready-made
// bytes to a session's subject, on the condition that the subject has not moved.
type bare struct {
	js       jetstream.JetStream
	stream   jetstream.Stream
	payloads [][]byte
}

// bareSession is a subject, and the sequence that it was last seen at.
type bareSession struct {
	subject string
	at      uint64
	done    int
}

func bareSessions(n int) []bareSession {
	sessions := make([]bareSession, n)
	for i := range sessions {
		sessions[i].subject = "bare." + sessionID(i)
	}
	return sessions
}

func newBare(ctx context.Context, nc *nats.Conn, replicas int) (b *bare, err error) {
	b = &bare{}
	if b.payloads, err = payloads(ctx); err != nil {
		return nil, err
	}
	if b.js, err = jetstream.New(nc); err != nil {
		return nil, err
	}
	config := jetstream.StreamConfig{Name: bareStream, Subjects: []string{"bare.*"}, Replicas: replicas, AllowDirect: true}
	b.stream, err = b.js.CreateStream(ctx, config)
	return b, err
}

// startBare runs a server of the baseline's own, which syncs every write.
func (t *trial) startBare(ctx context.Context) (*bare, *server.Server, error) {
	s, err := t.startServer(server.Options{SyncAlways: true})
	if err != nil {
		return nil, nil, err
	}
	nc, err := t.connectInProcess(s)
	if err != nil {
		return nil, nil, err
	}
	b, err := newBare(ctx, nc, 1)
	return b, s, err
}

func (b *bare) publish(ctx context.Context, s *bareSession) error {
	for {
		ack, err := b.js.Publish(ctx, s.subject, b.payloads[s.done%cycle], jetstream.WithExpectLastSequencePerSubject(s.at))
		if err == nil {
			s.at, s.done = ack.Sequence, s.done+1
		}
		if !hasCode(err, codeTryAgain) {
			return err
		}
	}
}

// collide publishes from a stale sequence, and after the refusal learns the right one.
func (b *bare) collide(ctx context.Context, s *bareSession) error {
	s.at--
	if err := b.publish(ctx, s); !hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
		return errors.Join(fmt.Errorf("a stale publish to %s met no conflict", s.subject), err)
	}
	newest, err := b.stream.GetLastMsgForSubject(ctx, s.subject)
	if err == nil {
		s.at = newest.Sequence
	}
	return err
}

func hasCode(err error, code jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == code
}
