package natslog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
)

// headerWrite tells one put from another with the same value, so that a put
// whose acknowledgement was lost can recognise itself.
const headerWrite = "Turnstile-Write"

// bucket keeps each key as the one message of a subject. Unlike JetStream's own
// key-value store it reads from the leader, and a delete leaves no marker. To
// every method but Put, a stream that has been deleted is an empty one.
type bucket struct {
	log    *Log
	name   eventlog.BucketName
	prefix string
}

// Bucket implements [eventlog.Log].
func (l *Log) Bucket(name eventlog.BucketName) eventlog.Bucket {
	return bucket{log: l, name: name, prefix: l.names.buckets + escape(string(name)) + "."}
}

func (b bucket) Get(ctx context.Context, key string) ([]byte, uint64, error) {
	if err := eventlog.CheckEntry(key, nil); err != nil {
		return nil, 0, err
	}
	m, err := b.log.client.begin(ctx).get(b.log.names.bucketStream, getRequest{LastFor: b.prefix + escape(key)})
	if err != nil && !hasCode(err, codeNoStream) {
		return nil, 0, fmt.Errorf("get %q from %s: %w", key, b.name, err)
	}
	return m.data, m.seq, nil
}

func (b bucket) Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	if err := eventlog.CheckEntry(key, value); err != nil {
		return 0, err
	}
	c, w := b.log.client.begin(ctx), newWrite(b.prefix+escape(key), value, revision)
	w.msg.Header.Set(headerWrite, rand.Text())
	err := c.retry(func() (err error) {
		switch revision, err = c.publish(w); {
		case hasCode(err, codeWrongSequence):
			revision, err = b.resolve(c, w)
		case errors.Is(err, errNoResponders):
			if failed := b.log.ensureBuckets(c); failed != nil {
				return failed
			}
		}
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("put %q in %s at revision %d: %w", key, b.name, w.after, w.failure(err))
	}
	return revision, nil
}

// resolve finds out whether a put lost to an earlier attempt of its own.
func (b bucket) resolve(c *call, w *write) (uint64, error) {
	if w.unsure {
		m, err := c.get(b.log.names.bucketStream, getRequest{LastFor: w.msg.Subject})
		if err != nil || m.header.Get(headerWrite) == w.msg.Header.Get(headerWrite) {
			return m.seq, err
		}
		w.unsure = false
	}
	return 0, eventlog.ErrConflict
}

func (b bucket) Delete(ctx context.Context, key string) error {
	if err := eventlog.CheckEntry(key, nil); err != nil {
		return err
	}
	c, stream, subject := b.log.client.begin(ctx), b.log.names.bucketStream, b.prefix+escape(key)
	m, err := c.get(stream, getRequest{LastFor: subject})
	if err == nil && m.seq > 0 {
		// The bound keeps a purge that arrives late from taking a newer value.
		err = c.purge(stream, subject, m.seq+1)
	}
	if err != nil && !hasCode(err, codeNoStream) {
		return fmt.Errorf("delete %q from %s: %w", key, b.name, err)
	}
	return nil
}

func (b bucket) Keys(ctx context.Context, prefix string) ([]string, error) {
	c := b.log.client.begin(ctx)
	var keys []string
	for request := (infoRequest{Subjects: b.prefix + "*"}); ; {
		info, err := c.info(b.log.names.bucketStream, request)
		if err != nil && !hasCode(err, codeNoStream) {
			return nil, fmt.Errorf("list the keys of %s: %w", b.name, err)
		}
		for subject := range info.State.Subjects {
			if key := lastToken(subject); key != "" && strings.HasPrefix(key, prefix) {
				keys = append(keys, key)
			}
		}
		request.Offset += len(info.State.Subjects)
		if request.Offset >= info.Total || len(info.State.Subjects) == 0 {
			slices.Sort(keys)
			return slices.Compact(keys), nil
		}
	}
}
