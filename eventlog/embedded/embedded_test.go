package embedded_test

import (
	"testing"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/logtest"
)

func TestConformance(t *testing.T) {
	logtest.Run(t, func(t *testing.T) eventlog.Log {
		l, err := embedded.Open(t.Context(), t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		return l
	})
}
