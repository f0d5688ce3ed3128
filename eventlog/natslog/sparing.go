package natslog

import (
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/readahead"
)

// sparingly begins a read whose caller expects few commits, with pages that double and
// none fetched ahead. It reports whether the read goes on in the usual way, which alone
// can tell that it has reached the newest commit.
func (r *reader) sparingly(yield func(eventlog.Commit, error) bool) bool {
	for batch := readahead.Expected(r.ctx); batch > 0 && batch < pageMessages; batch *= 2 {
		items, err := r.few(batch)
		if err != nil {
			yield(eventlog.Commit{}, err)
			return false
		}
		if len(items) == 0 {
			return batch > 1 // A probe takes the leader's word that nothing follows.
		}
		for i := range items {
			if !yield(r.accept(&items[i])) {
				return false
			}
		}
		if batch > 1 && number(items[len(items)-1].header, headerPending) == 0 {
			break
		}
	}
	return true
}

// few returns up to a number of the session's next messages. One comes from the leader,
// and more from any replica, which may have none.
func (r *reader) few(batch int) ([]item, error) {
	c, stream := r.log.client.begin(r.ctx), r.log.names.logStream
	request := getRequest{Seq: r.at + 1, NextFor: r.subject}
	if batch == 1 {
		m, err := c.get(stream, request)
		if m.seq == 0 {
			return nil, err
		}
		return []item{{message: m}}, nil
	}
	request.Batch = batch
	items := c.fetch(stream, request, false)
	if !r.log.confirmsGaps(c, r.subject, r.at, items) {
		return nil, nil
	}
	return items, nil
}
