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

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/fsm"
)

// formatOf tells a file's format from its first message.
func formatOf(first []byte) (Format, bool) {
	message := gjson.ParseBytes(first)
	has := func(field string) bool { return message.Get(field).Exists() }
	switch {
	case has("turnstileExport"):
		return Export, true
	case has("jsonrpc"), has("from") && message.Get("message").Type == gjson.JSON:
		return ACP, true
	case has("type"), has("kind"), has("taskId"):
		return TaskStream, true
	case has("method"), has("id") && (has("result") || has("error")):
		return ACP, true
	}
	return "", false
}

// namesTask keeps any other log with a "type" from passing for a task stream
// whose lines are all skipped. A line that is bad is left to be named.
func namesTask(object []byte, rest *splitter) bool {
	for reader := taskstream.NewReader(""); !gjson.GetBytes(object, "taskId").Exists(); {
		_, err := reader.Read(object)
		if err == nil {
			object, _, err = rest.next()
		}
		if err != nil {
			return !errors.Is(err, io.EOF)
		}
	}
	return true
}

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
		objects, translate, digest := newSplitter(im.input.fromStart(), MaxMessageBytes), im.translator(), sha256.New()
		for count := 0; ; {
			object, line, err := objects.next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(step{}, err)
				}
				return
			}
			for _, message := range im.messagesOf(object) {
				count++
				s := step{line: line, count: count}
				if s.calls, err = translate(message.whole); err == nil {
					err = writeCanonical(digest, message.body)
				}
				if err != nil {
					yield(step{}, &LineError{Line: line, Err: err})
					return
				}
				if digest.Sum(s.hash[:0]); !yield(s, nil) {
					return
				}
			}
		}
	}
}

func (im *importer) translator() func([]byte) ([]turnstile.Call, error) {
	if im.stats.Format == ACP {
		return acp.NewTracker(im.config.Profiles...).Track
	}
	return taskstream.NewReader(im.config.Platform).Read
}

// message is what a translator takes, and the part of it that is hashed.
type message struct{ whole, body []byte }

// messagesOf takes a wrapped batch apart as the splitter does a bare one, so
// that both forms of a transcript are the same source.
func (im *importer) messagesOf(object []byte) []message {
	if im.stats.Format != ACP {
		return []message{{object, object}}
	}
	wrapper := gjson.ParseBytes(object)
	from, body := wrapper.Get("from"), wrapper.Get("message")
	if !from.Exists() || !body.Exists() {
		return []message{{object, object}}
	}
	if !body.IsArray() {
		return []message{{object, []byte(body.Raw)}}
	}
	var messages []message
	for _, item := range body.Array() {
		messages = append(messages, message{fmt.Appendf(nil, `{"from":%s,"message":%s}`, from.Raw, item.Raw), []byte(item.Raw)})
	}
	return messages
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
