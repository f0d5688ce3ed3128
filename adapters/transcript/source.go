package transcript

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/adapters/claude"
	"github.com/turnstile/turnstile/adapters/codex"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/fsm"
)

// step is one message of a file.
type step struct {
	line  int
	calls []turnstile.Call
	// count is the number of messages up to this one, and hash is theirs.
	count int
	hash  [sha256.Size]byte
}

func (s step) mark(source string) fsm.Mark {
	return fsm.Mark{Source: source, Count: s.count, Hash: hex.EncodeToString(s.hash[:])}
}

// steps reads a file from its start with a fresh translator, since a message
// may depend on all before it. It ends after an error.
func (im *importer) steps() iter.Seq2[step, error] {
	return func(yield func(step, error) bool) {
		objects, translate, digest := newSplitter(im.input.fromStart()), im.translator(), sha256.New()
		for count := 0; ; {
			object, line, err := objects.next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(step{}, err)
				}
				return
			}
			messages, bad := translate(object, line)
			for _, message := range messages {
				if err := writeCanonical(digest, message.JSON); err != nil {
					bad = err
					break
				}
				count++
				s := step{line: line, count: count, calls: message.Calls}
				digest.Sum(s.hash[:0])
				if !yield(s, nil) {
					return
				}
			}
			if bad != nil {
				yield(step{}, &LineError{Line: line, Err: bad})
				return
			}
		}
	}
}

func (im *importer) translator() func(object []byte, line int) ([]acp.RecordedMessage, error) {
	if im.stats.Format == ACP {
		im.recording = acp.NewRecording(im.config.Profiles...)
		return im.recording.Read
	}
	if im.stats.Format == Claude {
		return oneEach(new(claude.Recording).Read)
	}
	if im.stats.Format == Codex {
		return oneEach(codex.NewRecording().Read)
	}
	reader := taskstream.NewReader(im.config.Platform)
	return func(object []byte, _ int) ([]acp.RecordedMessage, error) {
		calls, err := reader.Read(object)
		if err != nil {
			return nil, err
		}
		return []acp.RecordedMessage{{JSON: object, Calls: calls}}, nil
	}
}

// oneEach is the translator of a format in which each object holds one message.
func oneEach(read func(object []byte) ([]byte, []turnstile.Call, error)) func([]byte, int) ([]acp.RecordedMessage, error) {
	return func(object []byte, _ int) ([]acp.RecordedMessage, error) {
		message, calls, err := read(object)
		if err != nil {
			return nil, err
		}
		return []acp.RecordedMessage{{JSON: message, Calls: calls}}, nil
	}
}

// writeCanonical hashes a message without its white space, order of keys and
// choice of escapes. Stored marks depend on this form, so it must never change.
func writeCanonical(digest hash.Hash, message []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(message))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return json.NewEncoder(digest).Encode(value)
}
