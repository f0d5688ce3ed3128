package natslog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/eventlog"
)

// write is a publish on the condition that its subject is still at a sequence.
// The condition makes it safe to repeat, so it needs no message id, which the
// server would forget after two minutes anyway.
type write struct {
	msg   nats.Msg
	after uint64
	// unsure is set once an attempt may have been stored without our knowing.
	unsure bool
	// unanswered is set once an attempt got no reply, and so may yet arrive.
	unanswered bool
	// disputed is set once a leader of a cluster has turned an attempt down. When a
	// partition heals there are two for a moment, and the other may have stored it.
	disputed bool
}

func newWrite(subject string, data []byte, after uint64) *write {
	header := nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(after, 10)}}
	return &write{msg: nats.Msg{Subject: subject, Header: header, Data: data}, after: after}
}

// publish makes one attempt.
func (c *call) publish(w *write) (uint64, error) {
	ack, err := c.ask(&w.msg)
	if err == nil && ack.Seq == 0 {
		err = errNoReply
	}
	w.unsure = w.unsure || mayBeStored(err)
	w.unanswered = w.unanswered || errors.Is(err, errNoReply)
	return ack.Seq, err
}

func mayBeStored(err error) bool {
	return err != nil && (errors.Is(err, errNoReply) || hasCode(err, codeStoreFailed) && !isRefusal(err))
}

// failure returns the error of a write that has ended with err.
func (w *write) failure(err error) error {
	if !w.unsure && !w.disputed {
		return err
	}
	// Neither of these may match ErrUnavailable, which says that nothing was written.
	if failed, ok := errors.AsType[*outage](err); ok {
		err = failed.cause
	}
	if errors.Is(err, eventlog.ErrUnavailable) {
		err = errors.New(err.Error())
	}
	return fmt.Errorf("%w: %w", eventlog.ErrUnknownOutcome, err)
}

// Append implements [eventlog.Log].
func (l *Log) Append(ctx context.Context, commit eventlog.Commit, after eventlog.Position) (eventlog.Position, error) {
	data, err := eventlog.Encode(commit)
	if err != nil {
		return 0, err
	}
	c, w := l.client.begin(ctx), newWrite(l.names.subject(commit.Session), data, uint64(after))
	publish := c.publish
	if l.group != nil {
		publish = func(w *write) (uint64, error) { return l.group.publish(c, w) }
	}
	var seq uint64
	connection := c.reconnected()
	err = c.retry(func() (err error) {
		seq, err = publish(w)
		publish = c.publish
		if answer, ok := errors.AsType[*apiError](err); ok && l.replicas > 1 {
			w.disputed = w.disputed || answer.transient() || answer.Code == codeWrongSequence
		}
		switch {
		case hasCode(err, codeWrongSequence):
			seq, err = l.resolve(c, w, commit.ID, reportedSequence(err))
		case isRefusal(err):
			// A single server takes a connection's messages in order, so it is done with earlier
			// attempts. It leaves a batch unanswered if an account's limit cuts that short.
			if _, answered := errors.AsType[*apiError](err); answered && l.replicas == 1 && c.reconnected() == connection {
				w.unanswered = false
			}
			seq, err = l.resolveRefusal(c, w, commit.ID, err)
		}
		return err
	})
	l.reportRefusal(err)
	if err != nil {
		return 0, fmt.Errorf("append to %q after position %d: %w", commit.Session, after, w.failure(err))
	}
	return eventlog.Position(seq), nil
}

// reportRefusal tells the logger when appends begin to be refused. Callers take that
// for an outage and keep trying, but it lasts until an operator hears of it.
func (l *Log) reportRefusal(err error) {
	switch {
	case err == nil:
		l.refusing.Store(false)
	case isRefusal(err):
		already := l.refusing.Swap(true)
		if !already {
			l.logger.Warn("NATS refuses to store commits", "error", err)
		}
	}
}

// resolve finds out who took the place of a write whose subject has moved on to
// newest. It may have been the write itself, in an earlier attempt or call.
func (l *Log) resolve(c *call, w *write, id string, newest uint64) (uint64, error) {
	if newest < w.after {
		return 0, l.resolveAhead(c, w)
	}
	// The winner is nearly always the newest, which the server finds without a search.
	winner, err := l.expect(c, getRequest{LastFor: w.msg.Subject}, w.after+1)
	if err == nil && winner.previous() > w.after {
		winner, err = l.expect(c, getRequest{Seq: w.after + 1, NextFor: w.msg.Subject}, w.after+1)
	}
	if errors.Is(err, errMissing) {
		return 0, fmt.Errorf("%w: %w", eventlog.ErrCorrupt, err)
	}
	if err != nil {
		return 0, err
	}
	if commit, err := eventlog.Decode(winner.data); err == nil && commit.ID == id {
		return winner.seq, nil
	}
	if w.unsure && winner.previous() > w.after {
		return 0, errors.New("the commit in its place has been purged")
	}
	return 0, w.lose()
}

// resolveRefusal makes sure that a refused write is not in the log already, by
// an earlier attempt or call. The server may check its limits before the condition.
func (l *Log) resolveRefusal(c *call, w *write, id string, refused error) (uint64, error) {
	if w.disputed {
		// A deposed leader counts what it cannot store against the quota.
		info, err := c.info(l.names.logStream, infoRequest{})
		if err == nil && !info.hasQuorum() {
			return 0, errBehind
		}
	}
	newest, err := c.get(l.names.logStream, getRequest{LastFor: w.msg.Subject})
	if err != nil {
		return 0, refused
	}
	if newest.seq > w.after {
		return l.resolve(c, w, id, newest.seq)
	}
	w.unsure, w.disputed = w.unanswered, false
	return 0, refused
}

// resolveAhead judges a write that follows a commit which the server does not
// have. Either there is no such commit, or the server is a deposed leader.
func (l *Log) resolveAhead(c *call, w *write) error {
	if l.replicas == 1 {
		return w.lose()
	}
	_, err := l.expect(c, getRequest{LastFor: w.msg.Subject}, w.after)
	if errors.Is(err, errMissing) {
		return w.lose()
	}
	return cmp.Or(err, errBehind)
}

// lose notes that no attempt was stored, or ever can be.
func (w *write) lose() error {
	w.unsure, w.disputed = false, false
	return eventlog.ErrConflict
}

// reportedSequence reads the refusal "wrong last sequence: 7". If the wording
// is another, it returns the highest sequence, which rules nothing out.
func reportedSequence(err error) uint64 {
	if answer, ok := errors.AsType[*apiError](err); ok {
		if seq, err := strconv.ParseUint(strings.TrimPrefix(answer.Description, "wrong last sequence: "), 10, 64); err == nil {
			return seq
		}
	}
	return ^uint64(0)
}
