package httpapi

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"maps"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

// signInLifetime is how long a link from [Handler.SignInLink] can be used.
const signInLifetime = time.Hour

//go:embed console openapi.json
var files embed.FS

// contentTypes does not rely on package mime, which asks the operating system
// and on some gets text/plain for scripts.
var contentTypes = map[string]string{
	".css":  "text/css; charset=utf-8",
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".json": "application/json",
	".svg":  "image/svg+xml",
}

func serveOpenAPI(_ context.Context, x *exchange) error { return x.file("openapi.json") }
func serveAsset(_ context.Context, x *exchange) error   { return x.file("console/" + x.params["file"]) }

func servePage(_ context.Context, x *exchange) error {
	// The page's links are relative, so under a prefix it needs the final slash.
	if asked, _, _ := strings.Cut(x.r.RequestURI, "?"); x.r.URL.Path == "" && asked != "" && !strings.HasSuffix(asked, "/") {
		x.w.Header().Set("Location", "./"+path.Base(asked)+"/")
		x.w.WriteHeader(http.StatusTemporaryRedirect)
		return nil
	}
	return x.file("console/index.html")
}

func (x *exchange) file(name string) error {
	data, err := files.ReadFile(name)
	if err != nil {
		return x.unrouted(nil)
	}
	x.write(http.StatusOK, contentTypes[path.Ext(name)], data)
	return nil
}

// SignInLink returns a link that opens the console at base, the URL where the
// handler is mounted, signed in with a bearer token. The link does not hold the
// token, and works once, on this handler, within an hour. So what stays
// of it in a browser's history is worth nothing.
func (h *Handler) SignInLink(base, token string) string {
	return strings.TrimSuffix(base, "/") + "/#ticket=" + h.tickets.issue(token)
}

func (h *Handler) signIn(_ context.Context, x *exchange) error {
	body, err := decode[struct {
		Ticket string `json:"ticket"`
	}](x)
	if err != nil {
		return err
	}
	token, ok := h.tickets.redeem(body.Ticket)
	if !ok {
		return refuse(http.StatusUnauthorized, "unauthenticated", "the link has been used or has expired; enter a token")
	}
	return x.reply(http.StatusOK, struct {
		Token string `json:"token"`
	}{token})
}

// tickets are the sign-in links that have not been used, by their hashes.
type tickets struct {
	mu   sync.Mutex
	open map[[sha256.Size]byte]ticket
}

type ticket struct {
	token   string
	expires time.Time
}

func (t ticket) expired() bool { return time.Now().After(t.expires) }

func (t *tickets) issue(token string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[[sha256.Size]byte]ticket{}
	}
	maps.DeleteFunc(t.open, func(_ [sha256.Size]byte, old ticket) bool { return old.expired() })
	code := rand.Text()
	t.open[sha256.Sum256([]byte(code))] = ticket{token, time.Now().Add(signInLifetime)}
	return code
}

func (t *tickets) redeem(code string) (token string, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	hash := sha256.Sum256([]byte(code))
	found, ok := t.open[hash]
	delete(t.open, hash)
	return found.token, ok && !found.expired()
}
