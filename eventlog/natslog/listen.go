package natslog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile/eventlog"
)

// earMessages is how many republished commits wait to be passed on before some are lost.
const earMessages = 4096

var errCannotListen = fmt.Errorf("%w: the server refuses a subscription for each session", errors.ErrUnsupported)

// Listen implements [eventlog.Listener], with one subscription for each session. Once
// the server has refused the connection any subscription as one too many, or denied one
// of these, the log listens no more.
func (l *Log) Listen(ctx context.Context, session string, to eventlog.Receiver) (stop func(), err error) {
	if err := errors.Join(ctx.Err(), eventlog.CheckSession(session)); err != nil {
		return nil, err
	}
	return l.ear.add(session, &to)
}

// ear holds the subscriptions to single sessions' republished commits.
type ear struct {
	log      *Log
	messages chan *nats.Msg

	mu       sync.Mutex
	sessions map[string]*listening
	// ended is why nothing more can be listened to.
	ended error
}

// listening is one session's subscription.
type listening struct {
	session      string
	subscription *nats.Subscription
	// receivers holds pointers, since a receiver need not be comparable.
	receivers []*eventlog.Receiver

	// told is a sequence through which the receivers lack nothing that they were not told
	// of, or 0. checked is the log's head at the last check, and due the time of the next.
	told, checked uint64
	due           time.Time
}

func startEar(l *Log) *ear {
	e := &ear{log: l, messages: make(chan *nats.Msg, earMessages), sessions: map[string]*listening{}}
	l.client.running.Go(e.run)
	l.client.running.Go((&checker{log: l, ear: e}).run)
	return e
}

func (e *ear) add(session string, to *eventlog.Receiver) (stop func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended != nil {
		return nil, e.ended
	}
	s := e.sessions[session]
	if s == nil {
		subscription, err := e.log.client.nc.ChanSubscribe(e.log.names.live+escape(session), e.messages)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", eventlog.ErrClosed, err)
		}
		s = &listening{session: session, subscription: subscription}
		e.sessions[session] = s
	}
	s.receivers = append(s.receivers, to)
	return func() { e.remove(s, to) }, nil
}

func (e *ear) remove(s *listening, to *eventlog.Receiver) {
	e.mu.Lock()
	defer e.mu.Unlock()
	s.receivers = slices.DeleteFunc(s.receivers, func(other *eventlog.Receiver) bool { return other == to })
	if len(s.receivers) == 0 && e.sessions[s.session] == s {
		e.forget(s)
	}
}

func (e *ear) forget(s *listening) {
	_ = s.subscription.Unsubscribe() // fails only if the connection has gone
	delete(e.sessions, s.session)
}

func (e *ear) run() {
	client := e.log.client
	for {
		select {
		case first := <-e.messages:
			e.passOn(first)
		case <-client.unheard:
			e.makeRoom()
		case <-client.life.Done():
			e.end(context.Cause(client.life))
			return
		}
	}
}

// makeRoom gives up the subscriptions, which frees one for following the whole log.
func (e *ear) makeRoom() {
	if !e.inUse() {
		return
	}
	e.log.logger.Warn("the server has refused a subscription, so this host now receives the commits of all sessions; " +
		"raise max_subscriptions, and allow " + e.log.names.live + "*")
	e.end(errCannotListen)
	e.log.feed.renew()
}

// end drops the receivers only once all subscriptions have gone.
func (e *ear) end(why error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ended = why
	var receivers []*eventlog.Receiver
	for _, s := range e.sessions {
		e.forget(s)
		receivers = append(receivers, s.receivers...)
	}
	for _, to := range receivers {
		(*to).Dropped()
	}
}

// passOn tells the receivers of a message, and of all that have piled up behind it.
func (e *ear) passOn(first *nats.Msg) {
	pile := []*nats.Msg{first}
	for len(e.messages) > 0 {
		pile = append(pile, <-e.messages)
	}
	var messages []message
	for _, msg := range pile {
		if m := delivered(msg); m.seq > 0 && isFrom(e.log.names.logStream, msg) {
			messages = append(messages, m)
		}
	}
	durable := e.areDurable(messages)
	for _, m := range messages {
		if !durable {
			e.alert(lastToken(m.subject))
		} else if commit, err := (&item{message: m}).decode(); err != nil {
			e.alert(lastToken(m.subject)) // Reading it names the damage.
		} else {
			e.tell(&commit)
		}
	}
	if len(pile) >= earMessages { // The connection drops what finds the channel full.
		e.alertAll()
	}
}

// areDurable confirms the last that has come of each batch, all in one round trip, or
// the next pile would be higher still. Past that, reading costs the receivers less.
func (e *ear) areDurable(messages []message) bool {
	var lasts []message
	for i, m := range messages {
		batch := m.header.Get(headerBatch)
		if batch != "" && (i+1 == len(messages) || messages[i+1].header.Get(headerBatch) != batch) {
			lasts = append(lasts, m)
		}
	}
	if len(lasts) > maxGets {
		return false
	}
	var gets errgroup.Group
	for _, m := range lasts {
		gets.Go(func() error {
			durable, err := e.log.isDurable(e.log.client.life, m)
			if err == nil && !durable {
				return errMissing
			}
			return err
		})
	}
	return gets.Wait() == nil
}

func (e *ear) tell(commit *eventlog.Commit) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.sessions[commit.Session]; s != nil {
		s.told = max(s.told, uint64(commit.Position))
		for _, to := range s.receivers {
			(*to).Heard(commit)
		}
	}
}

func (e *ear) alert(session string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.sessions[session]; s != nil {
		s.alert()
	}
}

func (e *ear) alertAll() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.sessions {
		s.alert()
	}
}

// alert needs the ear's lock.
func (s *listening) alert() {
	for _, to := range s.receivers {
		(*to).Missed()
	}
}
