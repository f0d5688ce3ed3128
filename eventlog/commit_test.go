package eventlog_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/memlog"
)

const stored = `{"format":1,"minWriter":1,"id":"c1","session":"s","version":3,"time":"2026-01-02T03:04:05Z",` +
	`"actor":{"kind":"user","id":"operator"},"meta":{"k":1},"events":[{"type":"a","data":{"text":"<é>"}},` +
	`{"type":"b","actor":{"kind":"agent","id":""},"data":[]}]}`

func sample() eventlog.Commit {
	return eventlog.Commit{
		Format: 1, MinWriter: 1, ID: "c1", Session: "s", Version: 3, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Actor: eventlog.Actor{Kind: "user", ID: "operator"}, Meta: json.RawMessage(`{"k":1}`),
		Records: []eventlog.Record{
			{Type: "a", Data: json.RawMessage(`{"text":"<é>"}`)},
			{Type: "b", Actor: eventlog.Actor{Kind: "agent"}, Data: json.RawMessage(`[]`)},
		},
	}
}

func TestEncodeWritesOneLineInTheStoredFormat(t *testing.T) {
	commit := sample()
	commit.Meta = json.RawMessage("{\n \"k\": 1\n}")
	if data, err := eventlog.Encode(commit); err != nil || string(data) != stored {
		t.Fatalf("got %s and %v, want %s", data, err, stored)
	}
}

func TestEncodeRefusesMalformedData(t *testing.T) {
	for _, data := range []string{`{`, `{}}`, `{} {}`, `1,"type":"b"`, `tru`, `01`, `"\x"`, "\"\n\"", `{"a":1,}`, `[1,]`, ` `, "{}\x00"} {
		commit := sample()
		commit.Records[0].Data = json.RawMessage(data)
		if encoded, err := eventlog.Encode(commit); !errors.Is(err, eventlog.ErrInvalid) {
			t.Errorf("%q: got %s and %v, want a refusal", data, encoded, err)
		}
	}
}

func TestDecodeIgnoresUnknownFieldsAndKeepsNoInput(t *testing.T) {
	data := []byte(`{"later":[{"id":"x"}],` + stored[1:])
	commit, err := eventlog.Decode(data)
	clear(data)
	_, _ = eventlog.Decode(bytes.Repeat([]byte(" "), len(data))) // would overwrite a pooled buffer
	if diff := cmp.Diff(sample(), commit); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{stored, stored[:90], `{}`, `null`, `{"events":[null]}`, `{"\u`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		commit, err := eventlog.Decode(data)
		if err != nil {
			if !errors.Is(err, eventlog.ErrInvalid) && !errors.Is(err, eventlog.ErrTooLarge) {
				t.Fatalf("the error matches no sentinel: %v", err)
			}
			return
		}
		if encoded, err := eventlog.Encode(commit); err == nil {
			if again, err := eventlog.Decode(encoded); err != nil || again.Session != commit.Session || !json.Valid(encoded) {
				t.Fatalf("%s does not read back: %v", encoded, err)
			}
		}
	})
}

// What Encode accepts must be JSON, and must read back as the same events.
func FuzzEncode(f *testing.F) {
	f.Add("s", "a", []byte(`{"a":[1,"\u00e9"]}`))
	f.Add("\u2028\"", "\x00", []byte(`nul`))
	f.Fuzz(func(t *testing.T, session, id string, data []byte) {
		commit := sample()
		commit.Session, commit.ID, commit.Records[0].Data = session, id, data
		if encoded, err := eventlog.Encode(commit); err == nil {
			again, err := eventlog.Decode(encoded)
			if err != nil || !json.Valid(encoded) || again.Session != session || again.ID != id || len(again.Records) != 2 {
				t.Fatalf("%q does not read back: %v", encoded, err)
			}
		}
	})
}

func FuzzParseCursor(f *testing.F) {
	for _, seed := range []string{"", "7.0.LOG", "7.2.LOG", "0.1.LOG", "07.0.LOG", "-1.0.LOG", "1.0.", "99999999999999999999.0.LOG"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cursor, err := eventlog.ParseCursor(text)
		if err != nil && !errors.Is(err, eventlog.ErrInvalid) || err == nil && (cursor.String() != text || cursor.Position() >= 1<<63) {
			t.Fatalf("%q reads as %q at position %d: %v", text, cursor, cursor.Position(), err)
		}
	})
}

func ExampleFollow() {
	ctx, log := context.Background(), memlog.New()
	defer log.Close()
	if _, err := log.Append(ctx, logtest.Commit("sess_1", 1, 2), 0); err != nil {
		fmt.Println(err)
		return
	}

	// A reader keeps the cursor of the last event that it has handled, and goes
	// on from there, even in the middle of a commit.
	var cursor eventlog.Cursor
	for range 2 {
		for event, err := range eventlog.Follow(ctx, log, cursor) {
			fmt.Println(event.Session, event.Version, err)
			cursor = event.Cursor
			break
		}
	}
	// Output:
	// sess_1 1 <nil>
	// sess_1 2 <nil>
}
