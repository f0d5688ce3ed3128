package states_test

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestTheCacheKeepsFewHeavyStatesAndAllLightOnes(t *testing.T) {
	for megabytes, want := range map[int]int{1: 31, 20: 8} {
		cache := testkit.Must(states.NewCache(testkit.NewLog(t), slog.New(slog.DiscardHandler), 1000))
		keep := func(session string, input []byte) {
			raised := fsm.Event{Session: session, Version: 1, Data: fsm.PermissionRequested{Request: fsm.Request{Input: input}}}
			cache.Keep(&states.Folded{State: fsm.Evolve(fsm.State{}, raised), Position: 1})
		}
		keep("light", nil)
		input := make([]byte, megabytes<<20)
		for i := range 100 {
			keep(fmt.Sprint(i), input)
		}
		for i := range 100 {
			_, cached := cache.Cached(fmt.Sprint(i))
			testkit.Same(t, cached, i >= 100-want)
		}
		_, cached := cache.Cached("light")
		testkit.Same(t, cached, true)
	}
}
