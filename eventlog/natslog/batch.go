package natslog

import (
	"errors"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
)

// batch is the appends of many sessions as one atomic publish.
type batch struct {
	*call
	stream     string
	members    []*member
	draft      draft // what has been sent ahead
	conflicted bool  // whether a member turned out to be stale
	// sent is set after the first try. Even a refused one may have been stored,
	// by the other of a cluster's two leaders.
	sent bool
}

// store returns the sequence of the first member that is left in the batch. One
// conflict makes the server refuse them all, without naming the member, so the
// stale ones are then screened out and the rest tried once more.
func (b *batch) store(screenFirst bool) (uint64, error) {
	// The server also refuses a batch that has a session twice.
	seen := make(map[string]bool, len(b.members))
	b.dismiss(func(w *write) bool {
		again := seen[w.msg.Subject]
		seen[w.msg.Subject] = true
		return again
	})
	if screenFirst {
		b.screen()
	}
	first, err := b.send()
	b.sent = true
	if hasCode(err, codeWrongSequence) && b.screen() {
		first, err = b.send()
	}
	return first, err
}

// screen dismisses the members whose session has moved on, and reports whether
// there were any. It may miss some: the server still checks each.
func (b *batch) screen() bool {
	request := getRequest{Batch: len(b.members)}
	for _, m := range b.members {
		request.LastForEach = append(request.LastForEach, m.write.msg.Subject)
	}
	newest := make(map[string]uint64, len(b.members))
	b.direct(b.stream, request, func(reply *nats.Msg) bool {
		m := delivered(reply)
		newest[m.subject] = m.seq
		return m.seq != 0
	})
	b.dismiss(func(w *write) bool { return newest[w.msg.Subject] > w.after })
	found := len(b.members) < request.Batch
	b.conflicted = b.conflicted || found
	return found
}

// dismiss sends some members on by themselves.
func (b *batch) dismiss(unfit func(*write) bool) {
	b.members = slices.DeleteFunc(b.members, func(m *member) bool {
		dismissed := unfit(m.write)
		if dismissed {
			m.done <- outcome{unsure: b.sent || m.drafted}
		}
		return dismissed
	})
}

func (b *batch) send() (uint64, error) {
	d := b.draft
	b.draft = draft{}
	if len(b.members) == 0 {
		d.drop(b.client)
		return 0, nil
	}
	last := len(b.members) - 1
	if !d.begins(b.members[:last]) {
		d.drop(b.client)
	}
	if err := d.extend(b.client, b.members[len(d.members):last]...); err != nil {
		return 0, err
	}
	ack, err := b.ask(d.commit(b.members[last]))
	if err == nil && ack.Count != len(b.members) {
		err = errors.New("the server knows no batches, and has judged each message by itself")
	}
	return ack.Seq - uint64(len(b.members)) + 1, err
}

// finish tells the members how the batch ended. After any failure they look for
// their commit before they trust a refusal, since a server that knows no
// batches may have stored some of them.
func (b *batch) finish(first uint64, err error) {
	for i, m := range b.members {
		if err == nil {
			m.done <- outcome{seq: first + uint64(i)}
		} else {
			m.done <- outcome{
				unsure:     !errors.Is(err, errNoResponders) && !errors.Is(err, eventlog.ErrTooLarge),
				unanswered: errors.Is(err, errNoReply),
			}
		}
	}
}
