package turnstile_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// A kept store is a zip file of an embedded store, and of what the release that
// wrote it read from it. It is never written again.
var writeStore = flag.String("write-store", "", "add testdata/stores/NAME.zip, written by this release")

const (
	keptSession = "日本語 *.>"
	keptKey     = "key_1"
	// keptApproved has one of two approvals, in the stores that have it.
	keptApproved = "approved"
)

// keptView is all that can be read from a store.
type keptView struct {
	Events   []fsm.Event
	Sessions []fsm.Summary
	Pending  []fsm.Request
	States   []fsm.State
}

func keptAsk(title string) fsm.Ask {
	return fsm.Ask{
		Title: title, Kind: fsm.KindExecute, ToolCall: "call_1", Input: []byte(`{"command":"make"}`), Timeout: 200 * 365 * 24 * time.Hour,
		Options: []fsm.Option{{ID: "once", Kind: fsm.AllowOnce}, {ID: "no", Kind: fsm.RejectOnce}},
	}
}

func openStore(t *testing.T, dir string) (*world, *turnstile.Host) {
	log, err := embedded.Open(t.Context(), filepath.Join(dir, "store"))
	if err != nil {
		t.Fatal(err)
	}
	w := newWorld(t, log)
	return w, w.host(turnstile.WithoutSweep())
}

func (w *world) readWhole(host *turnstile.Host) []byte {
	var view keptView
	for entry, err := range host.Events(w.ctx, eventlog.Cursor{}) {
		w.ok(err)
		view.Events = append(view.Events, entry.Event)
	}
	sessions, err := host.Sessions(w.ctx, projections.Query{})
	w.ok(err)
	pending, err := host.Pending(w.ctx, projections.Query{})
	w.ok(err)
	view.Sessions, view.Pending = sessions.Items, pending.Items
	for _, session := range sessions.Items {
		view.States = append(view.States, w.state(host.Session(session.ID)))
	}
	data, err := json.Marshal(view)
	w.ok(err)
	return data
}

func TestKeptStoresOpenReadWholeAndTakeCommands(t *testing.T) {
	paths, _ := filepath.Glob("testdata/stores/*.zip")
	if len(paths) == 0 {
		t.Fatal("there is no kept store")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := zip.OpenReader(path)
			if err != nil {
				t.Fatal(err)
			}
			defer archive.Close()
			dir := t.TempDir()
			if err := os.CopyFS(dir, archive); err != nil {
				t.Fatal(err)
			}
			w, host := openStore(t, dir)
			w.readsAsKept(host, archive)
			for _, name := range []eventlog.BucketName{eventlog.Snapshots, eventlog.Checkpoints} {
				keys, err := w.log.Bucket(name).Keys(w.ctx, "")
				w.ok(err)
				for _, key := range keys {
					w.ok(w.log.Bucket(name).Delete(w.ctx, key))
				}
			}
			w.readsAsKept(w.host(turnstile.WithoutSweep()), archive)

			s := host.Session(keptSession)
			expect(w, "an old key is known", w.do(s, keptAsk("pending"), turnstile.Key(keptKey)).Repeated, true)
			w.ok(s.Allow(w.ctx, w.state(s).Pending[0].ID))
			expect(w, "an old grant answers", w.outcome(s, w.do(s, keptAsk("granted")).Permission), fsm.Allowed)
			w.is(host.Session("erased").Init(w.ctx, fsm.Init{}), fsm.ErrErased)
			w.session(host, "new")
			if filepath.Base(path) != "format-1.zip" {
				approved := host.Session(keptApproved)
				w.ok(approved.Allow(w.ctx, "p1", turnstile.As(user("first"))))
				expect(w, "an old approval counts once", w.outcome(approved, "p1"), fsm.Pending)
				w.ok(approved.Allow(w.ctx, "p1", turnstile.As(user("second"))))
				expect(w, "and it counts", w.outcome(approved, "p1"), fsm.Allowed)
			}
		})
	}
}

func (w *world) readsAsKept(host *turnstile.Host, archive fs.FS) {
	kept, err := fs.ReadFile(archive, "view.json")
	w.ok(err)
	var want, got any
	w.ok(json.Unmarshal(kept, &want))
	w.ok(json.Unmarshal(w.readWhole(host), &got))
	w.holdsAll("view", got, want)
}

// holdsAll compares decoded JSON, and lets got have fields that were added since.
func (w *world) holdsAll(path string, got, want any) {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for key := range want {
			w.holdsAll(path+"."+key, got[key], want[key])
		}
	case []any:
		got, _ := got.([]any)
		expect(w, "length of "+path, len(got), len(want))
		for i := range want {
			w.holdsAll(path+"[]", got[i], want[i])
		}
	default:
		expect(w, path, got, want)
	}
}

func TestWriteStore(t *testing.T) {
	if *writeStore == "" {
		t.Skip("runs only with -write-store NAME")
	}
	dir := t.TempDir()
	if !t.Run("write", func(t *testing.T) {
		w, host := openStore(t, dir)
		w.writeEveryEvent(host)
		runner := projections.Start(w.log, projections.Config{}, &projections.Sessions{}, &projections.Inbox{})
		w.ok(runner.Sync(w.ctx))
		w.ok(runner.Close())
		view := w.readWhole(host)
		for _, name := range fsm.EventTypes() {
			expect(w, "the store has "+name, bytes.Contains(view, []byte(`"type":"`+name+`"`)), true)
		}
		w.ok(os.WriteFile(filepath.Join(dir, "view.json"), view, 0o600))
	}) {
		return
	}
	w := &world{T: t}
	file, err := os.OpenFile(filepath.Join("testdata", "stores", *writeStore+".zip"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	w.ok(err)
	archive := zip.NewWriter(file)
	w.ok(archive.AddFS(os.DirFS(dir)))
	w.ok(archive.Close())
	w.ok(file.Close())
}

func (w *world) writeEveryEvent(host *turnstile.Host) {
	w.ok(w.session(host, "erased").Erase(w.ctx))

	linked := host.Session("linked")
	epoch := w.attach(linked, "first")
	for _, command := range []fsm.Command{
		fsm.StartTurn{}, keptAsk("denied"), fsm.Answer{Permission: "p1", Effect: fsm.Deny}, fsm.Release{Permission: "p1", Option: "no"},
		fsm.CancelTurn{}, fsm.EndTurn{}, fsm.Report{Mode: "plan-mode", Inferred: true},
		fsm.Report{Mode: "plan-mode", ContextTokens: 200_000, Thought: new(fsm.NamedThought("high")), Options: []fsm.OptionValue{{Setting: "tone", Value: "dry"}}},
		fsm.Detach{Epoch: 1},
	} {
		w.do(linked, command, epoch)
	}
	wish := w.do(linked, fsm.Attach{ID: "second", Report: fsm.Report{FullAccess: true}}).State.Setting(fsm.SettingMode).Wish
	w.do(linked, fsm.SetResult{Setting: fsm.SettingMode, Wish: wish.ID, Refusal: "no"}, turnstile.InEpoch(2))
	w.do(linked, fsm.SetPolicy{Ceiling: new(fsm.LevelAsk)})

	// An agent that comes back narrower after a crash is left so.
	narrowed := host.Session("narrowed")
	w.attach(narrowed, "first")
	w.do(narrowed, fsm.Attach{ID: "second", Report: fsm.Report{Mode: "plan-mode"}})

	s := w.session(host, keptSession)
	for _, command := range []fsm.Command{
		fsm.Close{}, fsm.Open{How: fsm.OpenedNew, Report: fsm.Report{Mode: "auto"}}, fsm.Label{Labels: map[string]string{"team": "red"}},
		fsm.Import{Mark: fsm.Mark{Source: "file", Count: 1, Hash: "h"}, Always: true},
		keptAsk("revoked"), fsm.Answer{Permission: "p1", Effect: fsm.Deny, Remember: true}, fsm.Revoke{Grant: "g1"},
		keptAsk("granted"), fsm.Answer{Permission: "p2", Effect: fsm.Allow, Remember: true},
	} {
		w.do(s, command)
	}
	w.do(s, keptAsk("pending"), turnstile.Key(keptKey))
	w.churn(s, 130) // past a snapshot

	w.apply(host, "recordCalls: true\nrules: [{name: ship, effect: ask, commands: [make], labels: {team: blue}, approvals: 2}]\n")
	approved := w.session(host, keptApproved)
	for _, command := range []fsm.Command{
		fsm.Label{Labels: teamBlue}, fsm.RecordCall{Call: keptAsk("unasked")}, keptAsk("needs two"), fsm.Answer{Permission: "p1", Effect: fsm.Allow},
	} {
		w.do(approved, command, turnstile.As(user("first")))
	}
	w.ok(errorOf(host.Freeze(w.ctx, fsm.Freeze{Labels: teamBlue})))
	w.do(approved, fsm.Enforce{})
	w.ok(errorOf(host.Unfreeze(w.ctx, teamBlue)))
}
