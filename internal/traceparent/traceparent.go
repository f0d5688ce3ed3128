// Package traceparent recognises the header of W3C Trace Context, for packages that
// must not link OpenTelemetry.
package traceparent

import (
	"regexp"
	"strings"
)

var syntax = regexp.MustCompile(`^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?$`)

// Parse returns a traceparent in version 00, or nothing: the standard has a malformed one
// ignored, and ids of zeros are malformed. Of a later version it takes what the standard
// says will stay, which is the ids and the flag for sampling.
func Parse(text string) string {
	fields := syntax.FindStringSubmatch(text)
	if fields == nil {
		return ""
	}
	version, trace, span, flags, rest := fields[1], fields[2], fields[3], fields[4], fields[5]
	switch {
	case version == "ff" || version == "00" && rest != "" || strings.Trim(trace, "0") == "" || strings.Trim(span, "0") == "":
		return ""
	case version == "00":
		return text
	case strings.ContainsAny(flags[1:], "13579bdf"):
		return "00-" + trace + "-" + span + "-01"
	}
	return "00-" + trace + "-" + span + "-00"
}
