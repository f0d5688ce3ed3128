// Package traceparent recognises the header of W3C Trace Context, for packages that
// must not link OpenTelemetry.
package traceparent

import (
	"regexp"
	"strings"
)

var syntax = regexp.MustCompile(`^00-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}$`)

// Parse returns text if it is a traceparent, and otherwise nothing: the standard has a
// malformed one ignored, and ids of zeros are malformed.
func Parse(text string) string {
	ids := syntax.FindStringSubmatch(text)
	if ids == nil || strings.Trim(ids[1], "0") == "" || strings.Trim(ids[2], "0") == "" {
		return ""
	}
	return text
}
