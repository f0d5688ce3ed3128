package httpapi

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/turnstile/turnstile"
)

// entityTag finds a member of a list of tags, which may hold commas or lack its quotes.
var entityTag = regexp.MustCompile(`(?:W/)?"[^"]*"|[^,\s]+`)

// precondition reads If-Match as RFC 9110 has it: "*" for anything that exists, or a list of
// which one must match. A weak tag never does.
func (x *exchange) precondition() []turnstile.CallOption {
	header := strings.Join(x.r.Header.Values("If-Match"), ",")
	switch header {
	case "":
		return nil
	case "*":
		return []turnstile.CallOption{turnstile.IfExists()}
	}
	var versions []uint64
	for _, tag := range entityTag.FindAllString(header, -1) {
		if version, err := strconv.ParseUint(strings.Trim(tag, `"`), 10, 64); err == nil {
			versions = append(versions, version)
		}
	}
	if len(versions) == 1 {
		return []turnstile.CallOption{turnstile.IfVersion(versions[0])}
	}
	return []turnstile.CallOption{turnstile.IfVersionIn(versions...)}
}
