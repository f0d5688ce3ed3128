package acp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	readBufferBytes = 256 << 10
	// maxUpdateStart bounds what is kept of an update, to know the next one by.
	maxUpdateStart = 1 << 10
)

var errLineTooLong = fmt.Errorf("the message is over the limit of %d MiB", MaxLineBytes>>20)

// pump carries one peer's lines until they end. It reads no further while the
// other peer is behind, so a slow reader slows the writer and memory stays bounded.
func (c *connection) pump(from side, r io.Reader) error {
	reader, out := bufio.NewReaderSize(r, readBufferBytes), c.outboxes[from.other()]
	var updates updateKinds
	for {
		data, tooLong, err := readLine(reader, MaxLineBytes)
		switch {
		case len(data) == 0:
		case tooLong:
			c.refuseLine(from, string(data))
		case from == agentSide && c.isChatter(data, &updates), !c.carry(from, string(data)):
			put(out, data)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) || errors.Is(err, os.ErrClosed) {
			return nil
		}
		if err != nil || !out.room() {
			return err
		}
	}
}

// readLine returns a line with its newline, which is valid until the next read.
// Of a line that is too long it returns only the start.
func readLine(r *bufio.Reader, limit int) (data []byte, tooLong bool, err error) {
	var chunks [][]byte
	size := 0
	for data, err = r.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull); data, err = r.ReadSlice('\n') {
		if size += len(data); size <= limit || len(chunks) == 0 {
			chunks = append(chunks, bytes.Clone(data))
		} else {
			chunks = slices.Delete(chunks, 1, len(chunks))
		}
	}
	switch tooLong = size+len(bytes.TrimSuffix(data, []byte("\n"))) > limit; {
	case len(chunks) == 0:
		return data, tooLong, err
	case tooLong:
		return chunks[0], true, err
	}
	return slices.Concat(append(chunks, data)...), false, err
}

// terminalEscape matches a string such as a window's title, a control sequence, or a
// shorter escape. No JSON holds one.
var terminalEscape = regexp.MustCompile(`\x1b(?:[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])`)

// asRead returns the JSON that a peer may find in a line. Editors strip what a
// terminal or a text editor would not show.
func asRead(line string) (string, bool) {
	if isJSON([]byte(line)) {
		return line, true
	}
	unseen := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) || r == '\uFEFF' }
	line = strings.TrimFunc(terminalEscape.ReplaceAllString(line, ""), unseen) + "\n"
	return line, isJSON([]byte(line))
}

// isJSON also takes a line that is nested more deeply than package json will go. A
// peer may well read it, so a request in it must not pass unrecorded.
func isJSON(data []byte) bool {
	if json.Valid(data) {
		return true
	}
	err := json.Unmarshal(data, new(json.RawMessage))
	return err != nil && strings.Contains(err.Error(), "max depth")
}

// isChatter picks out the updates that make up most of the traffic and mean
// nothing for the state, without reading the rest of them.
func (c *connection) isChatter(data []byte, updates *updateKinds) bool {
	kind, isUpdate := updates.of(data)
	if !isUpdate {
		return false
	}
	if announcement := *c.announcement.Load(); kind == updateChat && announcement != "" {
		return !strings.HasPrefix(gjson.GetBytes(data, "params.update.content.text").Str, announcement)
	}
	return !matters(kind)
}

// updateKinds tells the kind of each update. The chunks of a stream all begin
// alike, so it keeps the bytes that decided the last one, and compares those.
type updateKinds struct {
	start []byte
	kind  string
}

func (u *updateKinds) of(data []byte) (kind string, isUpdate bool) {
	if u.kind != "" && bytes.HasPrefix(data, u.start) {
		return u.kind, true
	}
	if data[0] != '{' {
		return "", false
	}
	method := gjson.GetBytes(data, "method")
	if method.Str != methodUpdate {
		return "", false
	}
	update := gjson.GetBytes(data, "params.update.sessionUpdate")
	if end := max(method.Index+len(method.Raw), update.Index+len(update.Raw)); update.Index > 0 && end <= maxUpdateStart {
		u.start, u.kind = append(u.start[:0], data[:end]...), update.Str
	}
	return update.Str, true
}

// carry gives a line to the broker, and waits until it has passed. It reports
// false for one that holds no JSON.
func (c *connection) carry(from side, raw string) bool {
	content, ok := asRead(raw)
	if !ok {
		return false
	}
	var ln *line
	c.locked(func() {
		if !c.closed {
			ln = c.broker.receive(from, raw, content)
			if announcement := c.broker.tracker.profile.ModeAnnouncement; announcement != *c.announcement.Load() {
				c.announcement.Store(new(announcement))
			}
		}
		if ln != nil && ln.gone {
			ln = nil
		}
	})
	if ln == nil {
		return true
	}
	timer := time.NewTimer(logPatience)
	defer timer.Stop()
	select {
	case <-ln.passed:
	case <-timer.C:
		c.locked(func() { c.broker.pass(ln) })
	}
	return true
}

// refuseLine drops a line that is too long. If its start shows an id, whoever
// waits on that is answered.
func (c *connection) refuseLine(from side, start string) {
	c.broker.logger.Warn("a line was dropped", "error", errLineTooLong)
	m := message{id: gjson.Get(start, "id"), method: gjson.Get(start, "method").Str}
	switch {
	case m.id.Type != gjson.Number && m.id.Type != gjson.String || !json.Valid([]byte(m.id.Raw)):
	case m.isReply() && !gjson.Get(start, "params").Exists(): // A request's method may come last.
		c.carry(from, errorLine(m.id.Raw, codeInternal, errLineTooLong))
	case m.method == methodPermission:
		c.send(from, outcomeLine(m.id.Raw, ""))
	default:
		c.send(from, errorLine(m.id.Raw, codeInvalidParams, errLineTooLong))
	}
}
