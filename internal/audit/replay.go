package audit

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/listing"
	"github.com/turnstile/turnstile/internal/mandate"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/policy"
	"github.com/turnstile/turnstile/projections"
)

// maxOverruled is how many overruled requests a replay lists.
const maxOverruled = 1000

// cutMark is in a text that was too long to store, and in the last of too many paths.
const cutMark = "… [truncated: "

// Replay judges the requests since a time. Beside a [*DamageError] the result holds for
// all other sessions.
func Replay(ctx context.Context, reader pass.Reader, p *policy.Policy, since time.Time, scope fsm.Scope) (projections.Replay, error) {
	t := tally{replay: projections.Replay{Overruled: []projections.Overruled{}}}
	s := scan{
		survey: newSurvey(reader, scope), query: projections.AuditQuery{Since: since}, emit: t.count,
		judge: func(state fsm.State, request fsm.Request) fsm.Ruling { return judge(p, state, request) },
	}
	err := s.run(ctx, "replay")
	if damage, ok := errors.AsType[*DamageError](err); ok {
		t.replay.Damaged = damage.Damaged
	} else if err != nil {
		return projections.Replay{}, err
	}
	return t.replay, err
}

// judge follows no link, since the files were another machine's, or have changed.
func judge(p *policy.Policy, state fsm.State, r fsm.Request) fsm.Ruling {
	// The stored command stands in as the title, for when the input does not have it.
	ask := fsm.Ask{Title: r.Command, TitleIsCommand: true, Kind: r.Kind, Tool: r.Tool, Dir: r.Dir, Input: r.Input, Paths: r.Paths}
	ruling := mandate.Judge(p, state, ask, nil)
	if ruling.Verdict == fsm.VerdictAllow && (!r.RuleMayAllow() || storedInPart(r)) {
		return fsm.Ruling{}
	}
	return ruling
}

// storedInPart reports whether a rule would have seen more of a request than the log has.
func storedInPart(r fsm.Request) bool {
	cut := func(text string) bool { return strings.Contains(text, cutMark) }
	preview := gjson.GetBytes(r.Input, "truncated").Bool() && gjson.GetBytes(r.Input, "preview").Exists()
	return preview || cut(r.Command) || cut(r.Tool) || cut(r.Dir) || slices.ContainsFunc(r.Paths, cut)
}

// tally is a replay in the making.
type tally struct {
	replay projections.Replay
	// listed is the size of the overruled requests in it.
	listed int
}

func (t *tally) count(e *entry) bool {
	if e.row.Outcome == projections.Unasked {
		return true
	}
	t.replay.Requests++
	switch e.ruling.Verdict {
	case fsm.VerdictAllow:
		t.replay.Allow++
		t.overrule(e, fsm.Denied)
	case fsm.VerdictDeny:
		t.replay.Deny++
		t.overrule(e, fsm.Allowed)
	case fsm.VerdictAsk:
		t.replay.Ask++
	default:
		t.replay.None++
	}
	return true
}

// overrule notes an entry if a person gave it the outcome that is the opposite of its verdict.
func (t *tally) overrule(e *entry, opposite fsm.Outcome) {
	if e.row.Outcome != opposite || !byPerson(e.row) {
		return
	}
	t.replay.OverruledCount++
	if len(t.replay.Overruled) < maxOverruled && t.listed < listing.PageBytes {
		t.listed += e.bytes()
		t.replay.Overruled = append(t.replay.Overruled, projections.Overruled{AuditRow: e.row, Verdict: e.ruling.Verdict, Rule: e.ruling.Rule})
	}
}

// byPerson takes any answer but a service's for a person's. A platform may have its own kinds
// of actor for people, and an import may record an answer without knowing who gave it.
func byPerson(row projections.AuditRow) bool {
	return row.Via == fsm.ViaAnswer && !strings.HasPrefix(row.Actor, fsm.ActorService+":")
}
