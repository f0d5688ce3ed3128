package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/turnstile/turnstile/fsm"
)

// exchange is one request and its response.
type exchange struct {
	w       http.ResponseWriter
	r       *http.Request
	control *http.ResponseController
	config  *Config
	limits  *limits

	route    route
	params   map[string]string
	values   url.Values
	identity Identity
	body     []byte
	// dense says that a tool's JSON in the body has more items than any other part may.
	dense bool
	// creating is the id that the body gives to a new session.
	creating string
	// recheck is closed once the identity may have changed.
	recheck <-chan struct{}
	// release, if set, gives back the request's place among the streams.
	release func()
}

func (x *exchange) end() {
	if x.release != nil {
		x.release()
	}
}

// sessionID returns the id in the path, or for the placeholder "-" the one in
// the query. Browsers and proxies rewrite "..", and some "%2F", in a path.
func (x *exchange) sessionID() string {
	if id := x.query("id"); id != "" && x.params["id"] == "-" {
		return id
	}
	return cmp.Or(x.params["id"], x.creating)
}

// readQuery refuses what [url.URL.Query] would pass over. Without that pair, a
// list would lose its filter, a stream its place, and a command its session.
func (x *exchange) readQuery() (err error) {
	if x.values, err = url.ParseQuery(x.r.URL.RawQuery); err != nil {
		return invalid("the query cannot be read: %.200s; percent-encode its values", err)
	}
	return nil
}

func (x *exchange) query(name string) string { return x.values.Get(name) }

// wait returns how long the client wants to wait, and counts the request as one that does.
func (x *exchange) wait() (time.Duration, error) {
	text := x.query("wait")
	if text == "" {
		return 0, nil
	}
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 || wait > maxWait {
		return 0, invalid("wait is %.40q; give a duration such as 30s, of at most %s", text, maxWait)
	}
	if wait == 0 {
		return 0, nil
	}
	return wait, x.hold()
}

func (x *exchange) limit() (int, error) {
	text := x.query("limit")
	if text == "" {
		return defaultPageSize, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > maxPageSize {
		return 0, invalid("limit is %.40q; give a number from 1 to %d", text, maxPageSize)
	}
	return limit, nil
}

func (x *exchange) labels() (map[string]string, error) {
	labels := map[string]string{}
	for _, label := range x.values["label"] {
		key, value, ok := strings.Cut(label, "=")
		if !ok {
			return nil, invalid("label is %.80q; write it as KEY=VALUE", label)
		}
		labels[key] = value
	}
	return labels, nil
}

// selector refuses two values of one label, of which only the last would count.
func (x *exchange) selector() (map[string]string, error) {
	labels, err := x.labels()
	if err == nil && len(labels) < len(x.values["label"]) {
		return nil, invalid("label names a key twice; a session has one value for it, so give each value its own request")
	}
	return labels, err
}

// moment returns the moment that a read is for, or nil for now.
func (x *exchange) moment() (at *fsm.Moment, err error) {
	if text := x.query("at"); text != "" {
		moment, err := fsm.ParseMoment(text)
		if err != nil {
			return nil, invalid("at is %.80q; give a version, or a time such as 2026-01-02T15:04:05Z", text)
		}
		at = &moment
	}
	return at, nil
}

// parseCount reads a version or an offset, which is 0 if there is none.
func parseCount(what, text string) (uint64, error) {
	count, err := strconv.ParseUint(text, 10, 63)
	if err != nil && text != "" {
		return 0, invalid("%s is %.40q; give a whole number", what, text)
	}
	return count, nil
}

func (x *exchange) readBody() (err error) {
	if x.r.ContentLength == 0 || x.r.Body == nil {
		return nil
	}
	limit := x.config.MaxBodyBytes
	if x.route.need < reader {
		limit = min(limit, maxAnonymousBytes)
	}
	body := http.MaxBytesReader(x.w, x.r.Body, limit)
	counted := census{body: body}
	x.body, err = io.ReadAll(&counted)
	x.dense = counted.toolItems > maxItems
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is over the limit of %d bytes", limit)
	case errors.Is(err, errTooManyItems):
		x.body = nil
		_, _ = io.Copy(io.Discard, body) // A client that is still sending would not see the answer.
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "the body's arrays and objects are over the limit of %d items", maxItems)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "slow_body", "the body did not arrive within %s", x.config.Timeout)
	case err != nil:
		return invalid("the body cannot be read: %v", err)
	}
	// If the deadline stayed, it would end a request that goes on to wait.
	_ = x.control.SetReadDeadline(time.Time{})
	return nil
}

// decode reads the body as one JSON object with no field that T lacks. No body
// is an empty object. The content type is not looked at, so that "curl -d" works.
func decode[T any](x *exchange) (T, error) {
	var value T
	body := bytes.TrimSpace(x.body)
	x.body = nil // The request may go on to wait.
	switch {
	case len(body) == 0:
		return value, nil
	case !utf8.Valid(body):
		return value, invalid("the body is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&value)
	switch mismatch, mistyped := errors.AsType[*json.UnmarshalTypeError](err); {
	case mistyped && mismatch.Field == "":
		return value, invalid("the body must be a JSON object, not %.40s", mismatch.Value)
	case mistyped:
		return value, invalid("the field %.100q must be %s, not %.40s", mismatch.Field, jsonName(mismatch.Type), mismatch.Value)
	case err != nil:
		return value, invalid("the body is not what this route takes: %.200s; see openapi.json", strings.TrimPrefix(err.Error(), "json: "))
	case decoder.InputOffset() != int64(len(body)):
		return value, invalid("the body goes on after its JSON object")
	}
	return value, nil
}

func jsonName(t reflect.Type) string {
	if t == reflect.TypeFor[duration]() {
		return `a duration such as "90s"`
	}
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.Int:
		return "a whole number"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	}
	return "a string"
}

func (x *exchange) reply(status int, value any) error {
	return x.send(status, "application/json", value)
}

func (x *exchange) send(status int, contentType string, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode the response: %w", err)
	}
	x.write(status, contentType, append(body, '\n'))
	return nil
}

func (x *exchange) write(status int, contentType string, body []byte) {
	x.w.Header().Set("Content-Type", contentType)
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.limitWrite()
	x.w.WriteHeader(status)
	_, _ = x.w.Write(body) // If the client has gone, nobody is left to tell.
}

// limitWrite does nothing behind a middleware whose writer has no Unwrap method.
func (x *exchange) limitWrite() { _ = x.control.SetWriteDeadline(time.Now().Add(x.config.Timeout)) }

func (x *exchange) tag(version uint64) {
	x.w.Header().Set("ETag", `"`+strconv.FormatUint(version, 10)+`"`)
}
