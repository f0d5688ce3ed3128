package link

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// ErrDeclined is the verdict on an editor's saved pick that is kept from the agent.
var ErrDeclined = errors.New("the pick is wider than the session was before its load")

// setsUnderWay is the sets between a link and its agent.
type setsUnderWay struct {
	// relayed holds the editor's sets that await their verdict.
	relayed []*Fact
	// unanswered holds the sets that the agent has, the editor's and the link's own.
	unanswered []sentSet
	// sent holds the newest wish that was sent for each setting.
	sent map[string]string
}

type sentSet struct {
	setting, wish string
	deadline      time.Time
}

func (s *setsUnderWay) await(setting, wish string) {
	s.unanswered = append(s.unanswered, sentSet{setting, wish, time.Now().Add(setPatience)})
}

func (s *setsUnderWay) answered(wish string) {
	s.unanswered = slices.DeleteFunc(s.unanswered, func(sent sentSet) bool { return sent.wish == wish })
}

// takeSets returns the wishes to send, one at a time for each setting.
func (l *Link) takeSets(duties fsm.Duties) (sets []fsm.Setting) {
	// A load, a close or a queued set is about to change what is wanted.
	if len(duties.Sets) == 0 || l.paused || queued[fsm.Close](&l.queue) || queued[fsm.RelaySet](&l.queue) {
		return nil
	}
	if l.sets.sent == nil {
		l.sets.sent = map[string]string{}
	}
	for _, setting := range duties.Sets {
		if l.sets.sent[setting.Name] == setting.Wish.ID || l.settling(setting.Name) {
			continue
		}
		sets, l.sets.sent[setting.Name] = append(sets, setting), setting.Wish.ID
		if !l.state.Link.SetsUnanswered && !l.state.Link.Remote {
			l.sets.await(setting.Name, setting.Wish.ID)
		}
		// The rules cancel a turn when such a wish is made. This one may have begun since.
		if setting.Name == fsm.SettingMode && duties.Narrows && !l.state.Link.Remote && l.turn.prompted && !l.turn.cancelled {
			l.enqueue(l.own(fsm.CancelTurn{Reason: "the agent applies a narrower mode only from its next turn"}, ""))
		}
	}
	return sets
}

// settling reports whether a setting's last set is unanswered, or its result queued.
func (l *Link) settling(setting string) bool {
	return slices.ContainsFunc(l.sets.unanswered, func(sent sentSet) bool { return sent.setting == setting }) ||
		slices.ContainsFunc(l.queue.facts, func(f *Fact) bool {
			result, ok := f.call.Command.(fsm.SetResult)
			return ok && result.Setting == setting
		})
}

// expireSets fails the wishes that the agent ignores, which would otherwise hold
// prompts for ever. An answer that comes later is still recorded.
func (l *Link) expireSets() {
	for len(l.sets.unanswered) > 0 && time.Now().After(l.sets.unanswered[0].deadline) {
		sent := l.sets.unanswered[0]
		l.sets.unanswered = l.sets.unanswered[1:]
		l.failWish(sent.setting, sent.wish, fmt.Sprintf("the agent did not answer within %s", setPatience))
	}
}

func (l *Link) failWish(setting, wish, reason string) {
	if l.detach == nil {
		l.enqueue(l.own(fsm.SetResult{Setting: setting, Wish: wish, Refusal: reason}, ""))
	}
}

func (l *Link) relay(f *Fact, set fsm.RelaySet) {
	switch {
	case set.Wish == "":
		f.finish(fsm.Decision{}, fmt.Errorf("%w: a relayed set needs a Wish, which is the id for its result", fsm.ErrInvalid))
	case l.queue.full():
		f.finish(fsm.Decision{}, errQueueFull)
	default:
		l.sets.relayed = append(l.sets.relayed, f)
		l.enqueue(f)
	}
}

// relayed takes the log's answer to an editor's set.
func (l *Link) relayed(f *Fact, result fsm.Decision, err error) {
	if l.fencedOff() {
		guess := l.foresee(l.forecast(), f, f.call.Command)
		result, err = guess.Decision, guess.err
	}
	l.passOn(f, result, err)
}

// judgeRelayed judges the editor's sets that the log is late for by what the link knows.
func (l *Link) judgeRelayed() {
	l.sets.relayed = slices.DeleteFunc(l.sets.relayed, func(f *Fact) bool { return closed(f.done) })
	for _, f := range l.sets.relayed {
		if !f.late() {
			return
		}
		set, state := f.call.Command.(fsm.RelaySet), l.forecastWithout(f)
		guess := l.foresee(state, f, set)
		if guess.err == nil && l.attaching > 0 && set.MayWiden(state) {
			guess.err = ErrDeclined // What the log holds is still unknown.
		}
		l.passOn(f, guess.Decision, guess.err)
		if f.err != nil {
			l.queue.discard(f)
			l.failWish(set.Setting, set.Wish, "it was kept from the agent while the log was unreachable") // The log may yet take it.
		}
	}
}

// passOn gives a set its verdict. The agent is the judge of all but its permissions.
func (l *Link) passOn(f *Fact, result fsm.Decision, err error) {
	declines := func(event fsm.Event) bool {
		_, declined := event.Data.(fsm.ChangeDeclined)
		return declined
	}
	switch set := f.call.Command.(fsm.RelaySet); {
	case closed(f.done):
	case errors.Is(err, fsm.ErrAboveCeiling) || errors.Is(err, l.owner.Forbidden) || errors.Is(err, ErrDeclined):
		f.finish(result, err)
	case slices.ContainsFunc(result.Events, declines), err != nil && set.MayWiden(l.state):
		f.finish(result, ErrDeclined)
	default:
		if !set.Unanswered {
			l.sets.await(set.Setting, set.Wish)
		}
		f.finish(result, nil)
	}
}
