package taskstream_test

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// scene is an agent behind a bridge, and the session as another host sees it.
type scene struct {
	*testing.T
	log       *testkit.Cable
	bridge    *taskstream.Bridge
	otherHost *turnstile.Host
	other     *turnstile.Session

	mu    sync.Mutex
	lines []string
}

func play(t *testing.T, config taskstream.BridgeConfig, story func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		log := memlog.New()
		s := &scene{T: t, log: &testkit.Cable{Log: log}, otherHost: newHost(t, log)}
		s.other = s.otherHost.Session("t1")
		s.bridge = taskstream.NewBridge(newHost(t, s.log), s, config)
		defer func() { must(t, s.bridge.Close()) }()
		story(s)
	})
}

func (s *scene) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, string(text))
	return len(text), nil
}

func (s *scene) feed(lines ...string) {
	s.Helper()
	for _, text := range lines {
		must(s.T, s.bridge.Feed(s.Context(), []byte(text)))
	}
}

// click gives answers in the host's own UI.
func (s *scene) click(lines ...string) {
	s.Helper()
	for _, text := range lines {
		must(s.T, s.bridge.Answer(s.Context(), []byte(text)))
	}
}

func (s *scene) fails(text string, want error) {
	s.Helper()
	if err := s.bridge.Feed(s.Context(), []byte(text)); !errors.Is(err, want) {
		s.Fatalf("got %v, want %v", err, want)
	}
}

func (s *scene) elsewhere(commands ...fsm.Command) {
	s.Helper()
	for _, command := range commands {
		_, err := s.other.Do(s.Context(), command)
		must(s.T, err)
	}
}

// told checks all that the agent has been told since the last check.
func (s *scene) told(want ...string) {
	s.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	same(s.T, pick(s.lines, "requestId", "optionId", "response.decision", "status", "currentModeId", "reason", "model.currentValue", "thoughtLevel"), want)
	s.lines = nil
}

// after lets the bubble's clock run.
func (s *scene) after(d time.Duration) { <-time.After(d) }

func (s *scene) state() fsm.State {
	s.Helper()
	synctest.Wait()
	state, err := s.other.State(s.Context())
	must(s.T, err)
	return state
}

func (s *scene) audit(want ...string) {
	s.Helper()
	synctest.Wait()
	entries, err := s.other.Audit(s.Context())
	must(s.T, err)
	var got []string
	for _, entry := range entries {
		got = append(got, fmt.Sprintf("%s/%s", entry.Outcome, entry.Told))
	}
	same(s.T, got, want)
}

func allow(permission string) fsm.Answer {
	return fsm.Answer{Permission: permission, Effect: fsm.Allow}
}

func TestAnswersOfAnyHostReachTheAgentOnce(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(askWith("r1", threeObjects), ask("r2"), askWith("r1", threeObjects), ask("r3"))
		s.told()
		s.elsewhere(allow("p1"))
		s.told("r1 once allow")
		s.click(answer("r1", "no", "deny"), answer("r2", "deny", "deny"))
		s.told("r2 deny deny", "failed")
		s.elsewhere(fsm.Cancel{Permission: "p3"})
		s.told("r3 deny deny")
		s.audit("allowed/once", "denied/deny", "cancelled/cancelled")
	})
}

func TestAnAgentCannotAnswerItself(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		allowed := answer("r1", "allowOnce", "allow")
		s.feed(ask("r1"), allowed)
		s.told()
		same(s.T, errors.Is(s.bridge.Answer(s.Context(), []byte(mode("yolo"))), taskstream.ErrMalformed), true)

		operator := fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}
		must(s.T, s.bridge.Answer(s.Context(), []byte(allowed), turnstile.As(operator)))
		s.told("r1 allowOnce allow")
		resolution, _ := s.state().Resolution("p1")
		same(s.T, resolution.Actor, operator)
	})
}

func TestALateAnswerDoesNotAttachAnEndedTask(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(ask("r1"))
		must(s.T, s.bridge.End("t1"))
		s.click(answer("r1", "allowOnce", "allow"))
		s.told("r1 deny deny")
		same(s.T, s.state().Phase, fsm.Detached)
	})
}

func TestAnAnsweredRequestIDIsAskedAnew(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(ask("r1"))
		s.elsewhere(allow("p1"))
		s.told("r1 allowOnce allow")
		s.feed(ask("r1"))
		s.told()
		s.audit("allowed/allowOnce", "pending/")
	})
}

func TestPolicyAnswersAndExpires(t *testing.T) {
	play(t, taskstream.BridgeConfig{Policy: fsm.SetPolicy{Auto: new(true), Expire: new(time.Minute)}}, func(s *scene) {
		s.feed(mode("plan"), ask("r1"))
		s.told("r1 deny deny", "failed")
		s.feed(mode("yolo"), ask("r2"))
		s.told("r2 allowOnce allow")
		s.feed(mode("auto_edit"), ask("r3"))
		s.told()
		s.after(2 * time.Minute)
		s.told("r3 deny deny", "failed")
		s.audit("denied/deny", "allowed/allowOnce", "expired/deny")
	})
}

func TestAboveTheCeilingTheAgentIsSentBackAndAllowedNothing(t *testing.T) {
	play(t, taskstream.BridgeConfig{Policy: fsm.SetPolicy{Ceiling: new(fsm.LevelAutoEdit)}}, func(s *scene) {
		s.feed(mode("plan"), line("mode_update", `"currentModeId":"yolo","modeLevels":{"yolo":"plan"}`))
		s.told("plan")
		s.feed(ask("r1"))
		s.click(answer("r1", "allowOnce", "allow"))
		s.told("r1 deny deny", "failed")
		s.feed(mode("plan"), ask("r2"))
		s.click(answer("r2", "allowOnce", "allow"))
		s.told("r2 allowOnce allow")
	})
}

func TestWishesAreSentOnceAndConfirmedByAReport(t *testing.T) {
	const off, budget = `{"enabled":false}`, `{"enabled":true,"budgetTokens":2048}`
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(mode("plan"), model("m1", off))
		s.elsewhere(fsm.Set{Setting: fsm.SettingThought, Value: "2048"})
		s.told("thought_level_changed m1 " + budget)
		s.elsewhere(fsm.Set{Setting: fsm.SettingModel, Value: "m2"})
		s.told("model_changed m2 " + budget)
		s.elsewhere(fsm.Set{Setting: fsm.SettingMode, Value: "auto_edit"})
		s.told("auto_edit")
		same(s.T, len(s.state().Due()), 3)
		s.feed(mode("auto_edit"), model("m2", budget))
		s.told()
		same(s.T, len(s.state().Due()), 0)
	})
}

func TestARestartedAgentIsPutBack(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(mode("plan"), model("m1", "null"), ask("r1"))
		must(s.T, s.bridge.End("t1"))
		s.told("r1 deny deny")
		same(s.T, s.state().Phase, fsm.Detached)

		s.feed(mode("yolo"))
		s.told("model_changed m1", "plan")
		same(s.T, errors.Is(s.state().CheckPrompt(), fsm.ErrHeld), true)
		s.feed(model("m1", "null"), mode("plan"))
		must(s.T, s.state().CheckPrompt())
	})
}

func TestAnOwnerTakenForDeadRaisesItsRequestsAnew(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(mode("plan"), ask("r1"))
		s.elsewhere(fsm.Detach{Epoch: 1})
		s.told()
		s.audit("abandoned/", "pending/")
		s.elsewhere(allow("p2"))
		s.told("r1 allowOnce allow")
	})
}

func TestAReplacedOwnerDeliversNoAllow(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(ask("r1"))
		s.log.Cut.Store(true)
		s.elsewhere(allow("p1"))
		s.told()
		successor := taskstream.NewBridge(s.otherHost, io.Discard, taskstream.BridgeConfig{})
		defer successor.Close()
		must(s.T, successor.Feed(s.Context(), []byte(mode("plan"))))
		s.log.Cut.Store(false)
		s.after(5 * time.Second)
		s.told("r1 deny deny")
		s.fails(ask("r2"), fsm.ErrFenced)
		s.told("r2 deny deny", "failed")
		must(s.T, s.bridge.Close())
		same(s.T, s.state().Link.Live, true)
	})
}

func TestAnAllowWaitsUntilItsReleaseIsDurable(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(ask("r1"))
		s.log.Cut.Store(true)
		s.elsewhere(allow("p1"))
		s.after(5 * time.Second)
		s.told()
		s.log.MuteOnce.Store(true)
		s.log.Cut.Store(false)
		s.after(5 * time.Second)
		s.told("r1 allowOnce allow")
		s.audit("allowed/allowOnce")
	})
}

func TestWhatCannotBeRecordedIsDenied(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.log.Cut.Store(true)
		s.fails(ask("r1"), eventlog.ErrUnavailable)
		s.told("r1 deny deny", "failed")
		s.log.Cut.Store(false)
		s.fails(askWith("r2", "7"), taskstream.ErrMalformed)
		s.told("r2 deny deny", "failed")
		s.feed(mode("plan"))
		s.log.MuteOnce.Store(true)
		s.fails(ask("r3"), eventlog.ErrUnknownOutcome)
		s.told("r3 deny deny", "failed")
		s.after(time.Second)
		s.audit("cancelled/cancelled")
	})
}

func TestAReportOutlastsAnOutage(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(mode("yolo"))
		s.log.Cut.Store(true)
		s.fails(mode("plan"), eventlog.ErrUnavailable)
		s.log.Cut.Store(false)
		s.after(2 * time.Second)
		same(s.T, s.state().Mode, "plan")
	})
}

func TestAnotherRequestUnderAnOpenIDGetsNoAllow(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(ask("r1"))
		s.fails(line("permission_request", `"requestId":"r1","title":"git push --force","options":["allowOnce","deny"]`), fsm.ErrKeyReused)
		s.told("r1 deny deny", "failed")
		s.audit("cancelled/cancelled")
	})
}

func TestClosingOrErasingTheSessionDenies(t *testing.T) {
	for _, end := range []fsm.Command{fsm.Close{}, fsm.Erase{}} {
		play(t, taskstream.BridgeConfig{}, func(s *scene) {
			s.feed(ask("r1"))
			s.elsewhere(end)
			s.told("r1 deny deny")
			if s.bridge.Feed(s.Context(), []byte(ask("r2"))) == nil {
				s.Fatal("the request was taken")
			}
			s.told("r2 deny deny", "failed")
		})
	}
}

func TestCloseAbandonsAndDenies(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		s.feed(ask("r1"), ask("r2"))
		must(s.T, s.bridge.Close())
		s.told("r1 deny deny", "r2 deny deny")
		s.audit("abandoned/", "abandoned/")
		s.fails(ask("r3"), taskstream.ErrClosed)
	})
}

func TestAnAgentThatDoesNotReadDoesNotBlockFeed(t *testing.T) {
	fromBridge, toAgent := io.Pipe()
	bridge := taskstream.NewBridge(newHost(t, memlog.New()), toAgent, taskstream.BridgeConfig{})
	must(t, bridge.Feed(t.Context(), []byte(ask("r1"))))
	must(t, bridge.Answer(t.Context(), []byte(answer("r1", "deny", "deny"))))
	for _, text := range []string{ask("r2"), mode("plan")} {
		must(t, bridge.Feed(t.Context(), []byte(text)))
	}
	must(t, fromBridge.Close())
	same(t, errors.Is(bridge.Close(), io.ErrClosedPipe), true)
}

func TestRacesGiveEachRequestOneResponse(t *testing.T) {
	const requests = 60
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		var rivals sync.WaitGroup
		for i := range requests {
			id := fmt.Sprint("r", i)
			s.feed(ask(id))
			rivals.Go(func() {
				_, _ = s.other.Do(s.Context(), fsm.Answer{Permission: fmt.Sprint("p", i+1), Effect: fsm.Allow})
			})
			rivals.Go(func() { _ = s.bridge.Answer(s.Context(), []byte(answer(id, "deny", "deny"))) })
			rivals.Wait()
			if i%10 == 5 {
				synctest.Wait()
				s.elsewhere(fsm.Detach{Epoch: s.state().Link.Epoch})
			}
		}
		must(s.T, s.bridge.Close())
		responses := map[string]int{}
		for _, id := range pick(s.lines, "requestId") {
			responses[id]++
		}
		for i := range requests {
			same(s.T, responses[fmt.Sprint("r", i)], 1)
		}
	})
}
