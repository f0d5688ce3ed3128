package codex

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// updatePatience is for Codex to take a change of settings, and report it.
const updatePatience = 30 * time.Second

// update is one thread/settings/update. A thread has one with Codex at a time, so that a
// report is never older than the update that it ends.
type update struct {
	thread *thread
	// wishes holds the id of the wish for each setting that it changes.
	wishes map[string]string
	// request is the client's own, if it sent one. Otherwise the update has params, or
	// makes them for a wish when its turn comes.
	request message
	params  string
	wish    fsm.Setting
	// done, if set, is told how it has ended.
	done func(failure error)

	before, wanted settings
	sent, replied  bool
	timer          *time.Timer
}

// Set implements [proxy.Agent].
func (t *thread) Set(setting fsm.Setting) {
	t.habits.overruled = t.habits.overruled || setting.Name == fsm.SettingMode
	t.enqueue(&update{thread: t, wishes: map[string]string{setting.Name: setting.Wish.ID}, wish: setting})
}

func (t *thread) enqueue(u *update) {
	t.updates = append(t.updates, u)
	t.moveUpdates()
}

// moveUpdates ends the update that Codex has reported, and sends the next.
func (t *thread) moveUpdates() {
	switch {
	case len(t.updates) == 0:
		t.movePrompts()
	case !t.updates[0].sent:
		t.updates[0].send()
	case t.updates[0].replied && t.updates[0].reported():
		t.updates[0].end(nil)
	}
}

func (u *update) send() {
	t, c := u.thread, u.thread.connection
	u.sent, u.before = true, t.inForce
	u.timer = time.AfterFunc(updatePatience, func() {
		c.conn.Do(func() { u.end(fmt.Errorf("the change was not reported within %s", updatePatience)) })
	})
	if u.wish.Name != "" {
		params, ok := t.inForce.change(u.wish.Name, u.wish.Wish.Value)
		if !ok {
			u.end(errors.New("the agent offers no way to set it"))
			return
		}
		params.Thread = t.id
		u.params = rawjson.Encode(params)
	}
	u.wanted = readRequested(gjson.Parse(u.params))
	if !u.request.IsRequest() {
		c.call(methodUpdate, u.params, updatePatience, u.answered)
		return
	}
	c.await(u.request, func(reply message) string {
		u.answered(reply)
		return reply.Raw
	})
	c.conn.Send(agentSide, u.request.withParams(u.params))
}

func (u *update) answered(reply message) {
	if reply.IsError() {
		u.end(errors.New(reply.refusal()))
		return
	}
	u.replied = true
	for _, name := range settingNames {
		// Codex reports only a change, and only to a subscriber.
		if t := u.thread; !t.subscribed || t.inForce.value(name) == "" {
			t.inForce = u.wanted.only(name).over(t.inForce)
		}
	}
	u.thread.moveUpdates()
}

// reported says whether each wanted setting has its value, or Codex has settled on another.
func (u *update) reported() bool {
	now := u.thread.inForce
	return !slices.ContainsFunc(settingNames, func(name string) bool {
		return !u.wanted.agrees(name, now) && now.only(name) == u.before.only(name)
	})
}

func (u *update) end(failure error) {
	t := u.thread
	if len(t.updates) == 0 || t.updates[0] != u {
		return
	}
	u.timer.Stop()
	t.updates = t.updates[1:]
	u.recordResults(failure)
	if u.done != nil {
		u.done(failure)
	}
	t.moveUpdates()
}

func (u *update) recordResults(failure error) {
	for _, name := range settingNames {
		result := fsm.SetResult{Setting: name, Wish: u.wishes[name]}
		switch {
		case result.Wish == "":
			continue
		case failure != nil:
			result.Refusal = failure.Error()
		default:
			result.Report = u.thread.inForce.only(name).report()
		}
		u.thread.record(result)
	}
}

// relay has the link judge a change that the client asks for, and then sends it.
type relay struct {
	update *update
	asked  settings
	// names are the settings to change, and doubted says that the mode may be a stale one.
	names   []string
	doubted bool
	// refused decides what a refusal means, and reports whether the rest goes on without the mode.
	refused func(cause error) (goOn bool)
}

func (r *relay) start() {
	t := r.update.thread
	r.update.wishes = map[string]string{}
	wanted := r.asked.over(t.intended()).over(settings{mode: mode{unreadable, unreadable, reviewerUser}})
	var sets []fsm.Command
	for _, name := range r.names {
		set := fsm.RelaySet{Setting: name, Value: wanted.value(name), Wish: t.connection.conn.NewID()}
		if name == fsm.SettingMode {
			set.Level, set.Saved, set.Repeated = wanted.mode.level(), r.doubted, r.doubted && !r.update.request.IsRequest()
		}
		sets, r.update.wishes[name] = append(sets, set), set.Wish
	}
	t.relays++
	if len(sets) == 0 {
		r.Pass()
		return
	}
	t.session.Hold(clientSide, r, sets...)
}

// Pass implements [proxy.Held].
func (r *relay) Pass() {
	r.update.thread.relays--
	r.update.thread.enqueue(r.update)
}

// Refuse implements [proxy.Held].
func (r *relay) Refuse(cause error) {
	t := r.update.thread
	t.relays--
	r.update.recordResults(cause)
	if slices.Contains(r.names, fsm.SettingMode) && r.refused(cause) {
		r.names, r.update.params = r.names[1:], rawjson.Without(r.update.params, modeFields...)
		r.start()
		return
	}
	t.connection.refuse(r.update.request, cause)
	if r.update.done != nil {
		r.update.done(cause)
	}
	t.movePrompts()
}

// intended returns the settings as they will be once Codex has taken the queued updates.
func (t *thread) intended() settings {
	intended := t.inForce
	for _, u := range t.updates {
		if u.wish.Name == fsm.SettingMode {
			intended.mode = parseMode(u.wish.Wish.Value)
		} else {
			intended = readRequested(gjson.Parse(u.params)).over(intended)
		}
	}
	return intended
}

// updateRequested takes the client's thread/settings/update, which is always a new pick.
func (c *connection) updateRequested(m message) string {
	asked := readRequested(m.Params)
	names := slices.DeleteFunc(slices.Clone(settingNames), func(name string) bool { return !asked.names(name) })
	if len(names) == 0 {
		return m.Raw
	}
	t := c.meet(m.thread())
	t.whenAttached(func(failure error) {
		if failure != nil {
			c.refuse(m, failure)
			return
		}
		doubted := t.habits.picked(asked, t.intended())
		(&relay{update: &update{thread: t, request: m, params: m.Params.Raw}, asked: asked, names: names, doubted: doubted, refused: t.declined}).start()
	})
	return ""
}

// declined tells the client's user of a mode that a load keeps from Codex.
func (t *thread) declined(cause error) bool {
	if !errors.Is(cause, turnstile.ErrDeclined) {
		return false
	}
	t.warn("the mode that the client sent is not the session's, and is no narrower. Pick a mode again to change it.")
	return true
}

// keepIfNarrower keeps a restore from widening the mode that the client has just asked for.
func (t *thread) keepIfNarrower(asked mode) {
	params := asked.change(t.inForce.mode)
	params.Thread = t.id
	r := &relay{update: &update{thread: t, params: rawjson.Encode(params)}, asked: settings{mode: asked}, names: []string{fsm.SettingMode}, doubted: true}
	r.refused = func(error) bool { return false }
	r.start()
}
