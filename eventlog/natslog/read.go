package natslog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/turnstile/turnstile/eventlog"
)

const (
	// A search for a session's commits reads every block of the stream between
	// them. So up to maxHops commits that lie sparseGap apart, which is about a
	// block, are fetched one by one instead.
	sparseGap = 8192
	maxHops   = 32
	// A known commit counts as lost once a leader that is in touch with its
	// followers has lacked it for deposedGrace. One that is cut off from them goes
	// on answering for up to 20 seconds, though it may be replaced after 4.
	deposedGrace = 3 * time.Second
	// A leader is in touch with a follower that it has heard from within this,
	// which is two heartbeats.
	inTouch = 2 * time.Second
)

var errMissing = errors.New("the server cannot find a commit that it stored")

// Read implements [eventlog.Log].
func (l *Log) Read(ctx context.Context, session string, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		if err := eventlog.CheckSession(session); err != nil {
			yield(eventlog.Commit{}, err)
			return
		}
		r := reader{log: l, ctx: ctx, session: session, subject: l.names.subject(session), at: uint64(after)}
		for commit, err := range r.commits {
			if err != nil {
				err = fmt.Errorf("read %q: %w", session, err)
			}
			if !yield(commit, err) || err != nil {
				return
			}
		}
	}
}

// reader is one Read. History is immutable, so it learns from the leader where
// the session ends, and takes what lies before from any replica.
type reader struct {
	log              *Log
	ctx              context.Context
	session, subject string
	at               uint64
}

// commits relies on its caller to stop at the first error.
func (r *reader) commits(yield func(eventlog.Commit, error) bool) {
	if !r.sparingly(yield) {
		return
	}
	tail, err := r.tail()
	if err != nil {
		yield(eventlog.Commit{}, err)
		return
	}
	if len(tail) == 0 {
		return
	}
	for item, err := range r.log.scan(r.ctx, r.subject, r.at, tail[0].previous(), true) {
		if err != nil {
			yield(eventlog.Commit{}, err)
			return
		}
		if !yield(r.accept(item)) {
			return
		}
	}
	for _, m := range tail {
		if m.seq > r.at && !yield(r.accept(&item{message: m})) {
			return
		}
	}
}

// tail returns the session's newest messages past r.at, oldest first.
func (r *reader) tail() ([]message, error) {
	c, stream := r.log.client.begin(r.ctx), r.log.names.logStream
	m, err := r.log.expect(c, getRequest{LastFor: r.subject}, r.at)
	if err == nil && m.seq == 0 {
		m, err = r.confirmAbsence(c)
	}
	if errors.Is(err, errMissing) {
		return nil, fmt.Errorf("%w: %w, at position %d or later", eventlog.ErrCorrupt, err, max(r.at, 1))
	}
	var tail []message
	for err == nil && m.seq > r.at {
		tail = append(tail, m)
		previous := m.previous()
		if previous <= r.at || previous+sparseGap > m.seq || len(tail) == maxHops {
			break
		}
		m, err = c.get(stream, getRequest{Seq: previous})
	}
	slices.Reverse(tail)
	return tail, err
}

// confirmAbsence tells a session that does not exist from one whose newest
// message fails its checksum, of which the server also says "not found".
func (r *reader) confirmAbsence(c *call) (message, error) {
	info, err := c.info(r.log.names.logStream, infoRequest{Subjects: r.subject})
	if err != nil || len(info.State.Subjects) == 0 {
		return message{}, err
	}
	return r.log.expect(c, getRequest{LastFor: r.subject}, 1)
}

// accept checks that an item is the session's next commit, and decodes it.
func (r *reader) accept(next *item) (eventlog.Commit, error) {
	if previous := next.previous(); previous > r.at && r.at > 0 {
		// A purge takes a session's oldest commits. If an older one is still
		// there, those between were lost.
		oldest, err := r.log.client.begin(r.ctx).get(r.log.names.logStream, getRequest{Seq: 1, NextFor: r.subject})
		if err != nil {
			return eventlog.Commit{}, err
		}
		if oldest.seq <= r.at {
			return eventlog.Commit{}, &eventlog.CorruptError{Position: eventlog.Position(previous), Session: r.session, Cause: errMissing}
		}
	}
	r.at = next.seq
	return next.decode()
}

// expect asks the leader for a message that is known to exist at sequence
// least or later. If there is none, the error is errMissing.
func (l *Log) expect(c *call, request getRequest, least uint64) (m message, err error) {
	var lacking time.Time
	err = c.retry(func() (err error) {
		m, err = c.get(l.names.logStream, request)
		if err != nil || m.seq >= least {
			return err
		}
		if l.replicas == 1 {
			return errMissing
		}
		switch info, err := c.info(l.names.logStream, infoRequest{}); {
		case err != nil:
			return err
		case !info.hasQuorum():
			lacking = time.Time{}
		case lacking.IsZero():
			lacking = time.Now()
		case time.Since(lacking) >= deposedGrace:
			return errMissing
		}
		return errBehind
	})
	return m, err
}

// hasQuorum reports whether the leader that described a stream is in touch with
// a majority of its replicas.
func (r response) hasQuorum() bool {
	heard := 1
	for _, follower := range r.Cluster.Replicas {
		if follower.Active > 0 && follower.Active < inTouch {
			heard++
		}
	}
	return heard > r.Config.Replicas/2
}
