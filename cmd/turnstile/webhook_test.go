package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// listening returns the URL of a server on loopback, and the path and body of each post to it.
func listening(t *testing.T) (string, <-chan string) {
	posts := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case posts <- r.URL.Path + " " + r.Header.Get("webhook-signature") + " " + string(body):
		default:
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, posts
}

func hasAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %q", part, text)
		}
	}
}

func TestServePostsToItsWebhook(t *testing.T) {
	url, posts := listening(t)
	sh := newShell(t)
	sh.env[tokenVariable], sh.env[webhookVariable], sh.env[webhookSecretVariable] = "secret", url+"/hook", "whsec_a2V5\n"
	site := sh.serving("serve", "--webhook-format", "slack", "--public-url", "https://ops.example.com/")
	site.call("secret", "POST /v1/sessions", `{"id": "s"}`, http.StatusCreated)
	site.call("secret", "POST /v1/sessions/s/permissions", `{"title": "make"}`, http.StatusCreated)
	hasAll(t, <-posts, "/hook v1,", "Waiting for approval in s: make", "<https://ops.example.com/#session=s&amp;request=p1|")
	sh.ok("deny", "s", "p1")
	hasAll(t, <-posts, "Request denied in s: make", "By: user:operator")

	request := sure(http.NewRequestWithContext(t.Context(), http.MethodGet, site.printed["Console"], nil))
	request.Host = "ops.example.com"
	response, err := site.client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("the link's name gets %s", response.Status)
	}
}

func TestABadWebhookIsAMistakeOfUsageThatShowsNoSecret(t *testing.T) {
	sh := newShell(t)
	fails := func(cause string, args ...string) {
		t.Helper()
		sh.fails(exitUsage, cause, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...).omits("hush")
	}
	const good = "http://127.0.0.1/hush"
	fails("--webhook is empty", "--webhook", "")
	fails("must start with https://", "--webhook", "ftp://127.0.0.1/hush")
	fails("neither json nor slack", "--webhook", good, "--webhook-format", "xml")
	fails("needs --webhook", "--webhook-format", "slack")
	fails("--public-url must be like", "--public-url", "ops.example.com")
	fails("no user, query or fragment", "--webhook", good, "--public-url", "https://ops.example.com/?hush")
	sh.env[webhookSecretVariable] = "hush!"
	fails("base64", "--webhook", good)
}
