package turnstile_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

const (
	allowLs = "rules: [{name: routine, effect: allow, commands: ['ls *']}]\n"
	denyLs  = "rules: [{name: never, effect: deny, commands: ['ls *']}]\n"
)

var teamBlue = map[string]string{"team": "blue"}

func user(id string) fsm.Actor { return fsm.Actor{Kind: fsm.ActorUser, ID: id} }

func (w *world) apply(host *turnstile.Host, file string) turnstile.Result {
	w.Helper()
	result, err := host.ApplyPolicy(w.ctx, []byte(file))
	w.ok(err)
	return result
}

func running(command string) fsm.Ask {
	return fsm.Ask{Title: "Run", Kind: fsm.KindExecute, Input: fmt.Appendf(nil, `{"command":%q}`, command)}
}

func (w *world) fateOf(s *turnstile.Session, ask fsm.Ask) fsm.Outcome {
	w.Helper()
	return w.outcome(s, w.do(s, ask).Permission)
}

func TestEveryHostObeysAPolicyOnceItIsApplied(t *testing.T) {
	onEachLog(t, func(w *world) {
		admin, s := w.host(), w.session(w.host(), "s")
		expect(w, "without a policy", w.fateOf(s, running("ls")), fsm.Pending)
		w.apply(admin, allowLs)
		expect(w, "under the first", w.fateOf(s, running("ls")), fsm.Allowed)
		w.apply(admin, denyLs)
		expect(w, "under the second", w.fateOf(s, running("ls")), fsm.Denied)

		sessions := testkit.Must(admin.Sessions(w.ctx, projections.Query{}))
		expect(w, "sessions that are listed", len(sessions.Items), 1)
		first := testkit.Must(admin.Session(fsm.NamespaceID).StateAt(w.ctx, 1))
		expect(w, "the first policy", first.Namespace().Policy.Text, allowLs)
	})
}

func TestNoHostDecidesByAnOlderPolicyWheneverItLastLooked(t *testing.T) {
	for before := time.Duration(0); before < 1500*time.Millisecond; before += 50 * time.Millisecond {
		onFakeClock(t, func(w *world) {
			admin := w.host()
			w.apply(admin, allowLs)
			s := w.session(w.host(), "s")
			w.elapse(before)
			w.fateOf(s, running("ls"))
			w.apply(admin, denyLs)
			expect(w, "outcome", w.fateOf(s, running("ls")), fsm.Denied)
		})
	}
}

func TestABusyHostConfirmsThePolicyTwiceASecondAndAnIdleOneNever(t *testing.T) {
	onFakeClock(t, func(w *world) {
		line := &testkit.Cable{Log: w.log}
		s := w.session(w.hostOn(line), "s")
		line.NamespaceReads.Store(0)
		for range 1000 {
			w.churn(s, 1)
			w.elapse(10 * time.Millisecond)
		}
		expect(w, "reads in ten busy seconds", line.NamespaceReads.Swap(0), 19)
		w.elapse(time.Hour)
		expect(w, "reads in an idle hour", line.NamespaceReads.Load(), 0)
	})
}

func TestAMalformedOrEqualPolicyChangesNothing(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host()
		w.apply(host, denyLs)
		_, err := host.ApplyPolicy(w.ctx, []byte("rules:\n  - name: a\n    efect: allow\n"))
		w.is(err, fsm.ErrInvalid)
		expect(w, "the error names the line", strings.Contains(err.Error(), "line 3"), true)
		expect(w, "events of the same file, saved with a byte order mark", len(w.apply(host, "\ufeff"+denyLs).Events), 0)
		expect(w, "version", testkit.Must(host.Namespace(w.ctx)).Policy.Version, 1)
	})
}

func TestWhatIsGuessedFromAnInputNeverAllows(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host()
		w.apply(host, `rules:
  - {name: routine, effect: allow, commands: ['ls *']}
  - {name: source, effect: allow, kinds: [edit], paths: ['/src/**']}
  - {name: secrets, effect: deny, paths: ['/keys/**']}
`)
		s := w.session(host, "s")
		for input, row := range map[string]struct {
			kind fsm.ToolKind
			tool string
			want fsm.Outcome
		}{
			`{"command":"ls"}`:                        {"", "", fsm.Allowed},
			`{"command":"ls","table":"users"}`:        {fsm.KindOther, "drop", fsm.Pending},
			`{"command":"ls","file_path":"/etc/a"}`:   {fsm.KindEdit, "", fsm.Pending},
			`{"command":"cat /keys/a"}`:               {fsm.KindEdit, "apply_patch", fsm.Pending},
			`{"path":"/src/a","to":"/etc/a"}`:         {fsm.KindEdit, "", fsm.Pending},
			`{"file_path":"/keys/a"}`:                 {fsm.KindRead, "", fsm.Denied},
			`{"command":"cat a","workdir":"/keys/b"}`: {fsm.KindExecute, "", fsm.Denied},
		} {
			expect(w, input, w.fateOf(s, fsm.Ask{Kind: row.kind, Tool: row.tool, Input: []byte(input)}), row.want)
		}
	})
}

func TestAPolicyRedactsAfterTheHostAndJudgesWhatWasAsked(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host(turnstile.WithRedactor(func(_, text string) string { return strings.ReplaceAll(text, "hunter2", "x") }))
		w.apply(host, "redact: ['tok_[a-z]+']\nrecordCalls: true\nrules: [{name: a, effect: deny, commands: ['deploy tok_s* *']}]\n")
		s, ask := w.session(host, "s"), running("deploy tok_secret hunter2")
		expect(w, "outcome", w.fateOf(s, ask), fsm.Denied)
		w.do(s, fsm.RecordCall{Call: ask})
		for event, err := range s.Events(w.ctx, 0) {
			w.ok(err)
			stored := string(testkit.Must(event.MarshalJSON()))
			expect(w, "a secret in "+stored, strings.Contains(stored, "tok_secret") || strings.Contains(stored, "hunter2"), false)
		}
	})
}

func TestAPolicyRedactsEveryFreeText(t *testing.T) {
	const secret, number = "tok_secret", "4000123412341234"
	onFakeClock(t, func(w *world) {
		host := w.host()
		w.apply(host, `redact: ['tok_[a-z]+', '\b\d{16}\b']`)
		s := w.session(host, "s")
		ask := fsm.Ask{Origin: secret, Input: []byte(`{"keys":{"` + secret + `1":"a\":","` + secret + `2":[` + number + `,7]}}`)}
		ask.Content = ask.Input
		request := w.do(s, ask).State.Pending[0]
		expect(w, "input", string(request.Input), `{"keys":{"[redacted]1":"a\":","[redacted]2":["[redacted]",7]}}`)
		for _, command := range []fsm.Command{
			fsm.Cancel{Permission: request.ID, Reason: secret}, fsm.StartTurn{}, fsm.CancelTurn{Reason: secret}, fsm.EndTurn{Reason: secret},
			fsm.Attach{ID: "link"}, fsm.Detach{Epoch: 1, Reason: secret},
		} {
			w.do(s, command)
		}
		testkit.Must(host.Freeze(w.ctx, fsm.Freeze{Reason: secret + " has leaked"}))
		var backup bytes.Buffer
		testkit.Must(host.Export(w.ctx, &backup))
		for line := range strings.Lines(backup.String()) {
			expect(w, "a secret in "+line, strings.Contains(line, secret) || strings.Contains(line, number), false)
		}
	})
}

func TestAFreezeCancelsTurnsWithALinkOrWithout(t *testing.T) {
	onFakeClock(t, func(w *world) {
		agents, admin := w.host(), w.host()
		unlinked, other := w.session(agents, "unlinked"), w.session(agents, "other")
		w.do(unlinked, fsm.Label{Labels: teamBlue})
		w.do(unlinked, fsm.StartTurn{})
		w.do(other, fsm.StartTurn{})
		link := testkit.Must(agents.Session("linked").Attach(w.ctx, fsm.Attach{Labels: teamBlue}))
		link.Record(fsm.StartTurn{Observed: true})
		synctest.Wait()

		w.ok(errorOf(admin.Freeze(w.ctx, fsm.Freeze{Labels: teamBlue, For: time.Hour, Reason: "An incident."})))
		expect(w, "the turn without a link is cancelled", w.state(unlinked).Turn.Cancelled, true)
		expect(w, "the turn of another team is cancelled", w.state(other).Turn.Cancelled, false)
		work := link.Poll()
		expect(w, "the link's agent is stopped", work.Cancel, true)
		w.is(work.Prompts, fsm.ErrFrozen)
		w.elapse(time.Hour)
		w.ok(link.Poll().Prompts)
	})
}

func TestAnIdleLinkComesUnderANewCeiling(t *testing.T) {
	onEachLog(t, func(w *world) {
		refuseAll := turnstile.WithAuthorizer(func(_ context.Context, call turnstile.Call) error {
			if _, attaching := call.Command.(fsm.Attach); !attaching {
				return errors.New("no")
			}
			return nil
		})
		modes := fsm.Catalog{Setting: fsm.SettingMode, Choices: []fsm.Choice{{ID: "plan"}, {ID: "yolo"}}}
		link := testkit.Must(w.host(refuseAll).Session("s").Attach(w.ctx, fsm.Attach{Report: fsm.Report{Catalogs: []fsm.Catalog{modes}, Mode: "yolo"}}))
		w.apply(w.host(), "ceiling: ask\n")
		for work, err := range link.Work(w.ctx) {
			w.ok(err)
			if len(work.Sets) > 0 {
				expect(w, "the mode that is sent", work.Sets[0].Wish.Value, "plan")
				return
			}
		}
	})
}

func TestInAnOutageALinkFailsClosedOnlyUnderAPolicy(t *testing.T) {
	for file, want := range map[string]error{"": nil, allowLs: eventlog.ErrUnavailable} {
		onFakeClock(t, func(w *world) {
			if file != "" {
				w.apply(w.host(), file)
			}
			line := &testkit.Cable{Log: w.log}
			link := testkit.Must(w.hostOn(line).Session("s").Attach(w.ctx, fsm.Attach{}))
			w.elapse(2 * time.Second)
			line.Cut.Store(true)
			for _, command := range []fsm.Command{fsm.CheckRules{Act: fsm.Act{Path: "/a", Read: true}}, fsm.StartTurn{}} {
				fact := link.Record(command)
				for range 70 {
					link.Poll()
					w.elapse(100 * time.Millisecond)
				}
				<-fact.Done()
				w.is(errorOf(fact.Wait(w.ctx)), want)
			}
		})
	}
}

func TestAHostThatIsBehindDoesNotLiftAFreeze(t *testing.T) {
	onFakeClock(t, func(w *world) {
		behind := w.session(w.host(), "s")
		w.do(behind, fsm.Ask{})
		freezing := inBackground(func() (turnstile.Result, error) { return w.host().Freeze(w.ctx, fsm.Freeze{}) })
		synctest.Wait()
		w.do(w.host().Session("s"), fsm.Enforce{})
		w.is(behind.Allow(w.ctx, "p1"), fsm.ErrFrozen)
		w.ok(errorOf(freezing()))
	})
}

func TestAPolicyThatCannotBeReadFreezesEverySession(t *testing.T) {
	for name, row := range map[string]struct {
		minWriter int
		data      string
	}{
		"with a field of a later release": {eventlog.Format, `{"text":"quorum: 3"}`},
		"in a later format":               {eventlog.Format + 1, `{"text":""}`},
		"damaged":                         {eventlog.Format, `{"text":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(w *world) {
				host := w.host()
				s := w.session(host, "s")
				w.do(s, fsm.Ask{})
				w.forge(fsm.NamespaceID, w.apply(host, allowLs), row.minWriter, "policy_applied", row.data)
				w.elapse(time.Second)
				w.is(s.Allow(w.ctx, "p1"), fsm.ErrFrozen)
				expect(w, "what the earlier policy allowed", w.fateOf(s, running("ls")), fsm.Denied)
				w.ok(s.Deny(w.ctx, "p1"))
			})
		})
	}
}

func TestAnAuthorizerSeesTheCommandThatIsAnswered(t *testing.T) {
	onFakeClock(t, func(w *world) {
		asker := w.session(w.host(), "s")
		raise := func() {}
		guarded := w.host(turnstile.WithAuthorizer(func(_ context.Context, call turnstile.Call) error {
			request, pending := call.Request()
			if !pending {
				raise()
			}
			if strings.HasPrefix(request.Command, "rm") {
				return errors.New("not by you")
			}
			return nil
		})).Session("s")
		w.do(asker, running("ls"))
		w.do(asker, running("rm a"))
		w.ok(guarded.Allow(w.ctx, "p1"))
		w.is(guarded.Allow(w.ctx, "p2"), turnstile.ErrForbidden)

		// A request that is raised just after the check is not answered unseen.
		raise = func() { w.do(asker, running("rm b")) }
		w.is(guarded.Allow(w.ctx, "p3"), turnstile.ErrForbidden)
	})
}

func TestOnlyWhatUsesThePolicysFormatIsStoredInIt(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host()
		w.apply(host, "rules: [{name: a, effect: ask, commands: [ls]}, {name: b, effect: ask, commands: [make], notOwner: true}]\n")
		for command, want := range map[string]int{"ls": 1, "make": 2} {
			w.do(w.session(host, command), running(command))
			var format, minWriter int
			for commit, err := range w.log.Read(w.ctx, command, 0) {
				w.ok(err)
				format, minWriter = max(format, commit.Format), max(minWriter, commit.MinWriter)
			}
			testkit.Same(w, []int{format, minWriter}, []int{want, want})
		}
	})
}

func TestTheInboxShowsApprovalsSoFar(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host()
		w.apply(host, "rules: [{name: a, effect: ask, commands: ['make *'], approvals: 2}]\n")
		s := w.session(host, "s")
		for _, command := range []string{"make", "make " + strings.Repeat("x", 8000)} {
			w.ok(s.Allow(w.ctx, w.do(s, running(command)).Permission))
		}
		pending := testkit.Must(host.Pending(w.ctx, projections.Query{})).Items
		testkit.Same(w, pending, w.state(s).Pending)
		expect(w, "approvals", len(pending[0].Approvals)+len(pending[1].Approvals), 2)
	})
}

func TestABackupCarriesThePolicyAndTheFreezes(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host()
		w.apply(host, denyLs)
		w.ok(errorOf(host.Freeze(w.ctx, fsm.Freeze{Labels: teamBlue})))
		var backup bytes.Buffer
		w.ok(errorOf(host.Export(w.ctx, &backup)))
		other := memlog.New()
		w.Cleanup(func() { w.ok(other.Close()) })
		restored := w.hostOn(other)
		w.ok(errorOf(restored.Restore(w.ctx, &backup)))
		testkit.Same(w, testkit.Must(restored.Namespace(w.ctx)), testkit.Must(host.Namespace(w.ctx)))
		w.ok(errorOf(restored.Rebuild(w.ctx)))
		expect(w, "problems", len(testkit.Must(restored.Verify(w.ctx)).Problems), 0)
	})
}
