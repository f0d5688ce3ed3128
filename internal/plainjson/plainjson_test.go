package plainjson_test

import (
	"encoding/json"
	"testing"

	"github.com/turnstile/turnstile/internal/plainjson"
)

func TestACommandStaysAsItWasTyped(t *testing.T) {
	got, err := plainjson.Marshal([]string{"make <all> && test\n"})
	if want := `["make <all> && test\n"]`; err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestAFailureYieldsNoData(t *testing.T) {
	if got, err := plainjson.Marshal(json.RawMessage("{")); err == nil || got != nil {
		t.Errorf("got %s and %v", got, err)
	}
}
