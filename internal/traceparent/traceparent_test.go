package traceparent_test

import (
	"strings"
	"testing"

	"github.com/turnstile/turnstile/internal/traceparent"
)

func TestOnlyAWellFormedTraceparentIsKept(t *testing.T) {
	const trace, span = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	const good = "00-" + trace + "-" + span + "-01"
	if got := traceparent.Parse(good); got != good {
		t.Errorf("got %q", got)
	}
	for later, want := range map[string]string{
		"01" + good[2:]: good, "cc" + good[2:] + "-more": good, "fe-" + trace + "-" + span + "-fe": "00-" + trace + "-" + span + "-00",
	} {
		if got := traceparent.Parse(later); got != want {
			t.Errorf("%q gives %q", later, got)
		}
	}
	for _, bad := range []string{
		good + "-more", "01" + good[2:] + "more", "trace-7", good + "\n", " " + good, "ff" + good[2:], strings.ToUpper(good),
		strings.Replace(good, trace, strings.Repeat("0", len(trace)), 1),
		strings.Replace(good, span, strings.Repeat("0", len(span)), 1),
	} {
		if got := traceparent.Parse(bad); got != "" {
			t.Errorf("%q is kept", got)
		}
	}
}
