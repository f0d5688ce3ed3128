package webhook

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/turnstile/turnstile/eventlog"
)

// mark says that the receiver may know of a request. It is stored before the request is
// announced and deleted after its end is, and holds no text that an erasure would have to find.
type mark struct {
	ref
	// Accepted says that the receiver has answered the announcement with success.
	Accepted bool `json:"accepted,omitempty"`
	// revision is 0 for a mark that is not stored.
	revision uint64
}

// marks holds those of one name.
type marks struct {
	log  eventlog.Log
	name string
}

func (m marks) bucket() eventlog.Bucket { return m.log.Bucket(eventlog.Checkpoints) }

func (m marks) prefix() string { return "webhook/" + digest(m.name) + "/" }

// id names a request among those of all logs.
func (m marks) id(request ref) string { return digest(m.log.ID(), request.Session, request.Permission) }

func (m marks) key(request ref) string { return m.prefix() + m.id(request) }

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

func (m marks) get(ctx context.Context, request ref) (mark, error) {
	found, err := m.read(ctx, m.key(request))
	found.ref = request
	return found, err
}

func (m marks) read(ctx context.Context, key string) (mark, error) {
	value, revision, err := m.bucket().Get(ctx, key)
	found := mark{revision: revision}
	_ = json.Unmarshal(value, &found) // A damaged one costs a repeat.
	return found, err
}

// put fails if another sender has changed the mark since it was read.
func (m marks) put(ctx context.Context, changed mark) (mark, error) {
	value, err := json.Marshal(changed)
	if err == nil {
		changed.revision, err = m.bucket().Put(ctx, m.key(changed.ref), value, changed.revision)
	}
	return changed, err
}

func (m marks) delete(ctx context.Context, request ref) error {
	return m.bucket().Delete(ctx, m.key(request))
}

// list returns the marked requests, and deletes the marks that are damaged or another log's.
func (m marks) list(ctx context.Context) ([]ref, error) {
	keys, err := m.bucket().Keys(ctx, m.prefix())
	if err != nil {
		return nil, err
	}
	var requests []ref
	for _, key := range keys {
		found, err := m.read(ctx, key)
		if err != nil {
			return nil, err
		}
		if m.key(found.ref) == key {
			requests = append(requests, found.ref)
		} else if err := m.bucket().Delete(ctx, key); err != nil {
			return nil, err
		}
	}
	return requests, nil
}
