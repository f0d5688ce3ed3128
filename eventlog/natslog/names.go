package natslog

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/turnstile/turnstile/eventlog"
)

// MaxNamespaceBytes limits a namespace.
const MaxNamespaceBytes = 64

// CheckNamespace reports whether name can name a namespace: 1 to
// [MaxNamespaceBytes] ASCII letters, digits, hyphens and underscores.
func CheckNamespace(name string) error {
	if name == "" || len(name) > MaxNamespaceBytes || !isPlain(name) {
		return fmt.Errorf("%w: the namespace %.80q must be 1 to %d letters, digits, - or _", eventlog.ErrInvalid, name, MaxNamespaceBytes)
	}
	return nil
}

// names are the streams and subject prefixes of one namespace.
type names struct {
	logStream, bucketStream string
	log, live, buckets      string
}

func namesOf(namespace string) names {
	// A stream's name is a directory's, and some file systems ignore case.
	var stream strings.Builder
	for _, r := range namespace {
		if unicode.IsUpper(r) {
			stream.WriteByte('+')
		}
		stream.WriteRune(r)
	}
	root := "turnstile." + namespace
	return names{
		logStream: "TURNSTILE_LOG_" + stream.String(), bucketStream: "TURNSTILE_KV_" + stream.String(),
		log: root + ".log.", live: root + ".live.", buckets: root + ".kv.",
	}
}

func (n names) subject(session string) string { return n.log + escape(session) }

// escape makes one subject token of any text, by percent-encoding. The server
// accepts a publish to a wildcard, so nothing but plain bytes may get through.
func escape(text string) string {
	if isPlain(text) {
		return text
	}
	const hex = "0123456789ABCDEF"
	token := make([]byte, 0, 3*len(text))
	for _, b := range []byte(text) {
		if isPlainByte(b) {
			token = append(token, b)
		} else {
			token = append(token, '%', hex[b>>4], hex[b&15])
		}
	}
	return string(token)
}

// lastToken returns the text that [escape] turned into a subject's last token,
// or "" if no text gives that token.
func lastToken(subject string) string {
	token := subject[strings.LastIndexByte(subject, '.')+1:]
	if text, err := url.PathUnescape(token); err == nil && escape(text) == token {
		return text
	}
	return ""
}

func isPlain(text string) bool {
	for i := range len(text) {
		if !isPlainByte(text[i]) {
			return false
		}
	}
	return true
}

func isPlainByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '-' || b == '_'
}
