package taskstream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
)

// closeTimeout bounds what a task asks of the log as it ends.
const closeTimeout = 5 * time.Second

// liveTask translates between one task's lines and the link of its session.
type liveTask struct {
	id     string
	link   *turnstile.Link
	config BridgeConfig
	out    *output

	// wake tells the delivery of a line in unread, and ending of the task's end.
	wake, ending chan struct{}
	delivering   sync.WaitGroup
	close        func() error

	// mu is never held while the log is waited for, or the agent written to.
	mu         sync.Mutex
	attachment *turnstile.Fact
	// open holds the requests that the agent waits on, by their keys.
	open map[string]openRequest
	// unread holds the denials of requests that were not understood.
	unread [][]byte
}

type openRequest struct {
	ask   fsm.Ask
	trace string
}

func newLiveTask(session *turnstile.Session, config BridgeConfig, out *output) *liveTask {
	t := &liveTask{
		id: session.ID(), link: session.Link(config.Logger), config: config, out: out,
		wake: make(chan struct{}, 1), ending: make(chan struct{}), open: map[string]openRequest{},
	}
	t.close = sync.OnceValue(t.detach)
	t.delivering.Go(t.deliver)
	return t
}

// feed takes the calls of one line, of which the first only opens the session.
func (t *liveTask) feed(ctx context.Context, calls []turnstile.Call, options ...turnstile.CallOption) error {
	facts, err := t.record(calls[1:], options)
	for i, fact := range facts {
		if err == nil {
			_, err = fact.Wait(ctx)
			err = cause.In("feed", t.id, err) // A bridge has many sessions.
		}
		// A report stays queued, since it may be a narrowing. So does the attachment.
		if err != nil && i > 0 && !isReport(calls[i].Command) {
			fact.Withdraw()
		}
	}
	return err
}

func isReport(command fsm.Command) bool {
	_, ok := command.(fsm.Report)
	return ok
}

// record returns the fact of the attachment, and then those of the calls.
func (t *liveTask) record(calls []turnstile.Call, options []turnstile.CallOption) ([]turnstile.Fact, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.ending:
		return nil, ErrClosed
	default:
	}
	if t.attachment == nil || refused(*t.attachment) {
		attach := fsm.Attach{Agent: t.config.Agent, Cwd: t.config.Cwd, Labels: t.config.Labels, Policy: t.config.Policy, SetsUnanswered: true}
		attach.For = t.config.For
		if len(calls) > 0 {
			// The log's settings are compared with the agent's first report.
			attach.Report, _ = calls[0].Command.(fsm.Report)
		}
		t.attachment = new(t.link.Record(attach))
	}
	facts := []turnstile.Fact{*t.attachment}
	for _, call := range calls {
		if ask, ok := call.Command.(fsm.Ask); ok && t.open[ask.Key].ask.Key == "" {
			t.open[ask.Key] = openRequest{ask, call.Trace}
		}
		terms := append([]turnstile.CallOption{turnstile.As(call.Actor), turnstile.Trace(call.Trace)}, options...)
		facts = append(facts, t.link.Record(call.Command, terms...))
	}
	return facts, nil
}

func refused(fact turnstile.Fact) bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := fact.Wait(ended)
	return err != nil && !errors.Is(err, context.Canceled) && !eventlog.Transient(err)
}

// refuse has a request denied without recording it.
func (t *liveTask) refuse(key, trace string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, open := t.open[key]; !open {
		t.unread = append(t.unread, reply{head: t.header(trace), request: key, outcome: fsm.Denied}.lines()...)
	}
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// deliver writes what the agent is owed, until the task has ended.
func (t *liveTask) deliver() {
	for ended := false; !ended; {
		select {
		case <-t.link.Ready():
		case <-t.wake:
		case <-t.ending:
			ended = true
		}
		if err := t.out.write(t.owed()); err != nil {
			t.config.Logger.Warn("a delivery to the agent failed", "session", t.id, "error", err)
		}
	}
}

func (t *liveTask) owed() (lines [][]byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	work := t.link.Poll()
	lines, t.unread = t.unread, nil
	for _, resolution := range work.Replies {
		lines = append(lines, t.respond(resolution)...)
	}
	return append(lines, t.wishes(work.Sets)...)
}

func (t *liveTask) respond(resolution fsm.Resolution) [][]byte {
	r, option := t.open[resolution.Key], resolution.Option
	delete(t.open, resolution.Key)
	if i := slices.IndexFunc(r.ask.Options, func(o fsm.Option) bool { return o.Kind == fsm.RejectOnce }); i >= 0 {
		option = cmp.Or(option, r.ask.Options[i].ID)
	}
	return reply{head: t.header(r.trace), request: resolution.Key, option: option, toolCall: r.ask.ToolCall, outcome: resolution.Outcome}.lines()
}

func (t *liveTask) header(trace string) header {
	return header{Task: t.id, Trace: cmp.Or(trace, ownTrace(t.id))}
}

// wishes returns the lines that ask for some settings.
func (t *liveTask) wishes(sets []fsm.Setting) (lines [][]byte) {
	var reason string
	var mode [][]byte
	for _, setting := range sets {
		switch setting.Name {
		case fsm.SettingMode:
			mode = append(mode, writeMode(t.header(""), fsm.Mode{ID: setting.Wish.Value, Level: setting.Wish.Level}, setting.Catalog.Choices))
		case fsm.SettingModel:
			reason = reasonModel
		case fsm.SettingThought:
			reason = cmp.Or(reason, reasonThought)
		default:
			t.link.Record(fsm.SetResult{Setting: setting.Name, Wish: setting.Wish.ID, Refusal: "a task stream carries only the mode, model and thought level"})
		}
	}
	if reason != "" {
		lines = append(lines, writeModelState(t.header(""), reason, wantedModelState(t.link.State())))
	}
	return append(lines, mode...)
}

func wantedModelState(state fsm.State) modelState {
	wanted := modelStateOf(state)
	wanted.model, wanted.tokens = cmp.Or(state.Setting(fsm.SettingModel).Wish.Value, wanted.model), 0
	if thought := state.Setting(fsm.SettingThought); thought.Wish.ID != "" {
		wanted.thought, wanted.hasThought = thought.Catalog.Thought(thought.Wish.Value), true
	}
	return wanted
}

// detach ends the link, and denies what the agent still waits on.
func (t *liveTask) detach() error {
	t.mu.Lock()
	t.link.Record(fsm.Detach{Reason: "its task stream has ended"})
	close(t.ending)
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	defer t.delivering.Wait()
	return t.link.Detach(ctx)
}
