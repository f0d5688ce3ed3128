package bus

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
)

// The default topics. They have no dots, so they can also name JetStream streams.
const (
	TopicEvents    = "turnstile_events"
	TopicCommands  = "turnstile_commands"
	TopicResults   = "turnstile_results"
	TopicMalformed = "turnstile_malformed"
)

// MetadataTraceParent is the metadata key of a W3C trace. It is set on events and
// results when one is known, and is read from commands.
const MetadataTraceParent = "traceparent"

// The other metadata keys of published messages. Text that came from outside is
// percent-encoded, so that it is safe as a header.
const (
	metadataContentType = "content-type"
	// metadataSession is on events and results, and metadataType on events.
	metadataSession = "session"
	metadataType    = "type"
	// metadataReason says why a message was set aside, and metadataOriginal is its UUID.
	metadataReason   = "reason"
	metadataOriginal = "original"
)

var plainToken = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// SessionToken returns a name for a session that is safe as part of a topic. An
// id of up to 64 ASCII letters, digits, hyphens and underscores that starts with a
// letter or digit is its own token. Any other becomes an underscore and the first
// 32 hex digits of its SHA-256.
func SessionToken(session string) string {
	if plainToken.MatchString(session) {
		return session
	}
	return "_" + digest([]byte(session))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
