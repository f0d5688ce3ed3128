package eventlog

import (
	"encoding/json"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	fastjson "github.com/goccy/go-json"
)

// Format is the newest stored format that this release reads and writes.
const Format = 2

// Limits. What exceeds one fails with [ErrTooLarge].
const (
	// MaxSessionBytes limits a session id.
	MaxSessionBytes = 256
	// MaxCommitBytes limits an encoded commit. It leaves room for headers
	// within the 1 MiB that a NATS server accepts by default.
	MaxCommitBytes = 1000 << 10
	// MaxKeyBytes limits a bucket key.
	MaxKeyBytes = 384
	// MaxValueBytes limits a bucket value.
	MaxValueBytes = 768 << 10
)

// Commit is the events of one command, which are stored together or not at all.
type Commit struct {
	// Format is the stored format that the commit was written in.
	Format int `json:"format"`
	// MinWriter is the oldest format whose writers may append after it.
	MinWriter int `json:"minWriter"`
	// ID is unique, and lets a retried append find its own earlier write.
	ID      string `json:"id"`
	Session string `json:"session"`
	// Version is that of the first record; the others follow without gaps.
	Version uint64    `json:"version"`
	Time    time.Time `json:"time"`
	Actor   Actor     `json:"actor"`
	Trace   string    `json:"trace,omitempty"`
	// Meta is the writer's own note on the whole commit.
	Meta    json.RawMessage `json:"meta,omitempty"`
	Records []Record        `json:"events"`

	// Position is set on commits that a log yields.
	Position Position `json:"-"`
}

// Record is one event inside a [Commit].
type Record struct {
	Type string `json:"type"`
	// Actor is set when it differs from the commit's.
	Actor Actor           `json:"actor,omitzero"`
	Data  json.RawMessage `json:"data"`
}

// Actor is who or what caused an event.
type Actor struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
}

// CheckSession reports whether id can name a session: UTF-8 text of 1 to
// [MaxSessionBytes] bytes.
func CheckSession(id string) error {
	switch {
	case id == "":
		return fmt.Errorf("%w: the session id is empty", ErrInvalid)
	case len(id) > MaxSessionBytes:
		return fmt.Errorf("%w: the session id has %d bytes; the limit is %d", ErrTooLarge, len(id), MaxSessionBytes)
	case !utf8.ValidString(id):
		return fmt.Errorf("%w: the session id %q is not UTF-8", ErrInvalid, id)
	}
	return nil
}

// Encode checks a commit and returns its stored form, one line of JSON.
func Encode(c Commit) ([]byte, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	data, err := fastjson.MarshalWithOption(&c, fastjson.DisableHTMLEscape())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if len(data) > MaxCommitBytes {
		return nil, fmt.Errorf("%w: the commit has %d bytes; the limit is %d", ErrTooLarge, len(data), MaxCommitBytes)
	}
	return data, nil
}

// Decode reads the stored form of a commit. It ignores fields that it does not
// know, and the result shares no memory with data.
func Decode(data []byte) (Commit, error) {
	c := scratch.Get().(*Commit)
	defer scratch.Put(c)
	// Most commits have one event, and the decoder would make room for several.
	*c = Commit{Records: make([]Record, 0, 1)}
	if err := fastjson.Unmarshal(data, c); err != nil {
		return Commit{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return *c, c.check()
}

// scratch holds commits for the decoder to fill, which needs them on the heap.
var scratch = sync.Pool{New: func() any { return new(Commit) }}

func (c Commit) check() error {
	switch {
	case c.Format < 1:
		return fmt.Errorf("%w: the commit names no format", ErrInvalid)
	case c.ID == "":
		return fmt.Errorf("%w: the commit has no id", ErrInvalid)
	case !utf8.ValidString(c.ID):
		return fmt.Errorf("%w: the commit id %.80q is not UTF-8", ErrInvalid, c.ID)
	case c.Version == 0:
		return fmt.Errorf("%w: the commit has no version", ErrInvalid)
	case len(c.Records) == 0:
		return fmt.Errorf("%w: the commit has no events", ErrInvalid)
	}
	for i, record := range c.Records {
		if record.Type == "" {
			return fmt.Errorf("%w: event %d of the commit has no type", ErrInvalid, i+1)
		}
	}
	return CheckSession(c.Session)
}

// CheckEntry reports whether a [Bucket] can hold value under key.
func CheckEntry(key string, value []byte) error {
	switch {
	case key == "":
		return fmt.Errorf("%w: the key is empty", ErrInvalid)
	case len(key) > MaxKeyBytes:
		return fmt.Errorf("%w: the key has %d bytes; the limit is %d", ErrTooLarge, len(key), MaxKeyBytes)
	case len(value) > MaxValueBytes:
		return fmt.Errorf("%w: the value has %d bytes; the limit is %d", ErrTooLarge, len(value), MaxValueBytes)
	}
	return nil
}
