package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"sync/atomic"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	// maxReplyBytes bounds a reply's header, and what is read of its body to keep the connection.
	maxReplyBytes = 64 << 10
	maxRetryAfter = 5 * time.Minute
	idleTimeout   = 30 * time.Second
)

// refusal is the failure of a post that the receiver has surely not taken.
type refusal struct {
	cause error
	// retryAfter is how long the receiver wants to be left alone.
	retryAfter time.Duration
}

func (r *refusal) Error() string { return r.cause.Error() }

// receiver posts through a bare transport. A client would follow redirects, and put
// the URL in its errors.
type receiver struct {
	settings  settings
	transport *http.Transport
}

func newReceiver(s settings) *receiver {
	return &receiver{s, &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: s.Timeout, DisableCompression: true,
		MaxConnsPerHost: maxPosts, IdleConnTimeout: idleTimeout, MaxResponseHeaderBytes: maxReplyBytes,
	}}
}

func (r *receiver) close() { r.transport.CloseIdleConnections() }

func (r *receiver) post(ctx context.Context, id string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, r.settings.Timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := r.request(ctx, id, body)
	if err != nil {
		return &refusal{cause: err}
	}
	response, err := r.transport.RoundTrip(request)
	switch {
	case err == nil:
	case !connected.Load():
		return &refusal{cause: fmt.Errorf("connect to the receiver: %w", err)}
	case ctx.Err() != nil:
		return fmt.Errorf("the receiver did not answer within %s", r.settings.Timeout)
	default:
		// The cause may quote the reply, and that the URL.
		return errors.New("the receiver's reply broke off, or was not HTTP")
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxReplyBytes)
	return checkStatus(response)
}

func (r *receiver) request(ctx context.Context, id string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.settings.URL, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the receiver's URL is unusable")
	}
	if user := r.settings.receiver.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	now := time.Now()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "turnstile")
	request.Header.Set(standard.HeaderWebhookID, id)
	request.Header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if r.settings.signer == nil {
		return request, nil
	}
	signature, err := r.settings.signer.Sign(id, now, body)
	request.Header.Set(standard.HeaderWebhookSignature, signature)
	return request, err
}

func checkStatus(response *http.Response) error {
	switch status := response.StatusCode; status / 100 {
	case 2:
		return nil
	case 3:
		return &refusal{cause: fmt.Errorf("the receiver answered %d, and no redirect is followed; give its final URL", status)}
	default:
		return &refusal{fmt.Errorf("the receiver answered %d %s", status, http.StatusText(status)), retryAfter(response)}
	}
}

func retryAfter(response *http.Response) time.Duration {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	value := response.Header.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return min(time.Until(date), maxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(value, 10, 31)
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}
