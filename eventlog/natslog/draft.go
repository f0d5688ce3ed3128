package natslog

import (
	"crypto/rand"
	"maps"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
)

// The headers of a message in a batch, which are stored with it.
const (
	headerBatch    = "Nats-Batch-Id"
	headerSequence = "Nats-Batch-Sequence"
	headerCommit   = "Nats-Batch-Commit"
)

// draft is the start of a batch, which the server has been sent but not told to commit.
// A single server takes as long to open a batch as to sync it, and can do so while the
// other members are still being decided. The zero draft has no members.
type draft struct {
	id      string
	members []*member
}

// extend sends further members.
func (d *draft) extend(c *client, members ...*member) error {
	if d.id == "" {
		d.id = rand.Text()
	}
	msg := nats.Msg{Header: nats.Header{}}
	for _, m := range members {
		d.members = append(d.members, m)
		d.address(&msg, m, len(d.members))
		if err := c.send(&msg); err != nil {
			return err
		}
	}
	return nil
}

// commit returns the message that ends the batch with a last member.
func (d *draft) commit(last *member) *nats.Msg {
	msg := &nats.Msg{Header: nats.Header{headerCommit: {"1"}}}
	d.address(msg, last, len(d.members)+1)
	return msg
}

// address makes msg that of a member, at a place in the batch.
func (d *draft) address(msg *nats.Msg, m *member, place int) {
	msg.Subject, msg.Data = m.write.msg.Subject, m.write.msg.Data
	maps.Copy(msg.Header, m.write.msg.Header)
	msg.Header[headerBatch] = []string{d.id}
	msg.Header[headerSequence] = []string{strconv.Itoa(place)}
}

// begins reports whether some members start with those of the draft.
func (d *draft) begins(members []*member) bool {
	return len(d.members) <= len(members) && slices.Equal(d.members, members[:len(d.members)])
}

// drop has the server forget the draft, which would otherwise take one of the few places
// for batches until it times out. There is no message for that but one out of sequence.
// It repeats a member, which does no harm on a server that knows no batches.
func (d *draft) drop(c *client) {
	if len(d.members) > 0 {
		msg := nats.Msg{Header: nats.Header{}}
		d.address(&msg, d.members[0], len(d.members)+2)
		_ = c.send(&msg) // The timeout is left.
	}
	*d = draft{}
}
