package taskstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
)

// closeTimeout bounds what a link asks of the log as it closes.
const closeTimeout = 5 * time.Second

// link owns one task's session on behalf of its agent.
type link struct {
	bridge  *Bridge
	session *turnstile.Session
	// id names the attachment.
	id string

	wake    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup
	close   func() error

	// mu is held while the log is called, but never while the agent is written to.
	mu sync.Mutex
	// state is the newest that the link has seen.
	state    fsm.State
	attached bool
	// lost says why the link has ended for good.
	lost error
	// open holds the requests that the agent waits on, oldest first.
	open []*request
	// sent holds the newest wish that the agent was told of, by setting.
	sent map[string]string
}

// request is one that has yet to get its response.
type request struct {
	ask   fsm.Ask
	trace string
	// permission is its id under an epoch. A new epoch raises it anew.
	permission string
	epoch      uint64
	// refused marks one that could not be recorded.
	refused bool
}

func newLink(b *Bridge, task string) *link {
	l := &link{bridge: b, session: b.host.Session(task), id: codec.NewID(), wake: make(chan struct{}, 1), sent: map[string]string{}}
	l.close = sync.OnceValue(l.detach)
	var life context.Context
	life, l.stop = context.WithCancel(context.Background())
	l.running.Go(func() { l.watch(life) })
	l.running.Go(func() { l.deliver(life) })
	return l
}

func (l *link) watch(ctx context.Context) {
	for state, err := range l.session.States(ctx) {
		l.mu.Lock()
		if l.observe(state); err != nil && ctx.Err() == nil {
			l.lost = cmp.Or(l.lost, err)
		}
		l.unlock()
	}
}

// unlock also has the delivery look at what has changed.
func (l *link) unlock() {
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) observe(state fsm.State) {
	if state.Version > l.state.Version {
		l.state, l.attached = state, l.attached || state.Link.ID == l.id
	}
}

// feed takes the calls of one line, of which the first only opens the session.
func (l *link) feed(ctx context.Context, calls []turnstile.Call, options ...turnstile.CallOption) error {
	l.mu.Lock()
	defer l.unlock()
	if len(calls) == 1 {
		return l.own(ctx, fsm.Report{})
	}
	for _, call := range calls[1:] {
		if err := l.record(ctx, call, options); err != nil {
			return err
		}
	}
	return nil
}

func (l *link) record(ctx context.Context, call turnstile.Call, options []turnstile.CallOption) error {
	switch command := call.Command.(type) {
	case fsm.Ask:
		if l.isOpen(command.Key) {
			return nil
		}
		r := &request{ask: command, trace: call.Trace}
		err := l.asOwner(ctx, fsm.Report{}, func() error { return l.raise(ctx, r) })
		r.refused, l.open = err != nil, append(l.open, r)
		return err
	case fsm.Report:
		return l.asOwner(ctx, command, func() error { return l.report(ctx, command, call.Trace) })
	}
	options = append([]turnstile.CallOption{turnstile.As(call.Actor), turnstile.Trace(call.Trace)}, options...)
	return l.asOwner(ctx, fsm.Report{}, func() error {
		_, err := l.do(ctx, call.Command, options...)
		return err
	})
}

func (l *link) isOpen(key string) bool {
	return slices.ContainsFunc(l.open, func(r *request) bool { return r.ask.Key == key })
}

// refuse has a request denied without recording it.
func (l *link) refuse(key, trace string) {
	l.mu.Lock()
	defer l.unlock()
	if !l.isOpen(key) {
		l.open = append(l.open, &request{ask: fsm.Ask{Key: key}, trace: trace, refused: true})
	}
}

// asOwner tries once more if the first try finds that the link was detached.
func (l *link) asOwner(ctx context.Context, first fsm.Report, try func() error) (err error) {
	for range 2 {
		if err = l.own(ctx, first); err != nil {
			return err
		}
		if err = try(); !errors.Is(err, fsm.ErrFenced) {
			return err
		}
	}
	return err
}

// own attaches the session, or attaches it again if its owner was taken for dead.
// A first attachment compares the log's settings with the agent's first report.
func (l *link) own(ctx context.Context, first fsm.Report) error {
	config := l.bridge.config
	attach := fsm.Attach{ID: l.id, Agent: config.Agent, Cwd: config.Cwd}
	switch {
	case l.lost != nil:
		return l.lost
	case !l.attached:
		attach.Labels, attach.Policy, attach.Report = config.Labels, config.Policy, first
	case l.state.Link.ID != l.id:
		l.lost = fmt.Errorf("%w: another host has attached session %q", fsm.ErrFenced, l.session.ID())
		return l.lost
	case !l.state.Link.Live && l.state.Phase != fsm.Closed:
		attach.Resume = l.state.Link.Epoch
	default:
		return nil
	}
	result, err := l.session.Do(ctx, attach)
	return l.note(ctx, result, err)
}

// do sends a command under the link's epoch.
func (l *link) do(ctx context.Context, command fsm.Command, options ...turnstile.CallOption) (turnstile.Result, error) {
	result, err := l.session.Do(ctx, command, append(options, turnstile.InEpoch(l.state.Link.Epoch))...)
	return result, l.note(ctx, result, err)
}

// note keeps the state after a command. A fence means that the state was stale.
func (l *link) note(ctx context.Context, result turnstile.Result, err error) error {
	l.observe(result.State)
	if errors.Is(err, fsm.ErrFenced) {
		state, _ := l.session.State(ctx) // If this fails, the watch brings it.
		l.observe(state)
	}
	return err
}

func (l *link) raise(ctx context.Context, r *request) error {
	// Until it is released, an earlier request with this key would pass for this one.
	if err := l.tidy(ctx); err != nil {
		return err
	}
	result, err := l.do(ctx, r.ask, turnstile.As(streamAgent()), turnstile.Trace(r.trace))
	if err == nil {
		r.permission, r.epoch = result.Permission, result.State.Link.Epoch
	}
	return err
}

// report records the agent's settings. The stream has no results, so a report of
// the wanted value stands for one, even if it is the value that the log holds.
func (l *link) report(ctx context.Context, report fsm.Report, trace string) error {
	options := []turnstile.CallOption{turnstile.As(streamAgent()), turnstile.Trace(trace)}
	result, err := l.do(ctx, report, options...)
	if err != nil {
		return err
	}
	said := map[string]bool{
		fsm.SettingMode:    report.Mode != "" || report.FullAccess,
		fsm.SettingModel:   report.Model != "",
		fsm.SettingThought: report.Thought != nil,
	}
	for _, setting := range result.State.Settings {
		if said[setting.Name] && setting.Wish.ID != "" && setting.Wish.Value == setting.Value {
			if _, err := l.do(ctx, fsm.SetResult{Setting: setting.Name, Wish: setting.Wish.ID}, options...); err != nil {
				return err
			}
		}
	}
	return nil
}

// tidy brings the log in line with what the agent has been told. It releases the
// denies that were written, and cancels a request that was denied because its
// append had an unknown outcome, and turns out to be recorded.
func (l *link) tidy(ctx context.Context) error {
	epoch := l.state.Link.Epoch
	awaited := make(map[string]bool, len(l.open))
	for _, r := range l.open {
		awaited[r.permission] = true
	}
	for _, pending := range l.state.Pending {
		if pending.Epoch == epoch && !awaited[pending.ID] && !l.isRaising(pending.Key, epoch) {
			if _, err := l.do(ctx, fsm.Cancel{Permission: pending.ID, Reason: "the agent was already told no"}); err != nil {
				return err
			}
		}
	}
	for _, resolution := range l.state.Undelivered {
		if awaited[resolution.Permission] || l.isRaising(resolution.Key, epoch) {
			continue
		}
		release := fsm.Release{Permission: resolution.Permission}
		if !resolution.Allowed() {
			release.Option = resolution.Option
		}
		if _, err := l.do(ctx, release); err != nil {
			return err
		}
	}
	return nil
}

// isRaising reports whether a request is being raised anew, and so may be in the
// log under an id that the link has yet to learn.
func (l *link) isRaising(key string, epoch uint64) bool {
	return slices.ContainsFunc(l.open, func(r *request) bool { return r.ask.Key == key && !r.refused && r.epoch != epoch })
}

// detach ends the link, and denies what the agent still waits on.
func (l *link) detach() error {
	l.stop()
	l.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()

	l.mu.Lock()
	var err error
	if l.state.Link.ID == l.id && l.lost == nil {
		_ = l.tidy(ctx) // The detachment matters more, and clears the same.
		_, err = l.session.Do(ctx, fsm.Detach{Epoch: l.state.Link.Epoch, Reason: "its task stream has ended"})
	}
	l.lost = ErrClosed
	lines := l.denyAll()
	l.mu.Unlock()
	_ = l.bridge.out.write(lines) // Close reports it.
	return err
}

// passing reports whether a call was cut short, and may work on another try.
func passing(err error) bool {
	return eventlog.Transient(err) || errors.Is(err, context.Canceled)
}
