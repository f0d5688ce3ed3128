package acp

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// A connection remembers this much of its newest tool calls.
const (
	maxToolCalls     = 1024
	maxToolCallBytes = 32 << 20
)

// toolCall is what an agent has said of a call so far. A permission request may
// leave out any of it.
type toolCall struct {
	name, title, kind         string
	input, content, locations string // JSON
	// chunks are further items of content, each followed by a comma.
	chunks []byte
	status string
	// reported says that the content has been read for activity.
	reported bool
	// accounted says that the call was asked about, or has been recorded as one that was not.
	accounted bool
}

// with returns the call after an update, whose missing or empty fields say nothing.
func (c toolCall) with(update gjson.Result) toolCall {
	c.name = cmp.Or(rawjson.Text(update.Get("name")), c.name)
	c.title = cmp.Or(rawjson.Text(update.Get("title")), c.title)
	c.kind = cmp.Or(rawjson.Text(update.Get("kind")), c.kind)
	c.input = cmp.Or(filled(update.Get("rawInput")), c.input)
	c.locations = cmp.Or(filled(update.Get("locations")), c.locations)
	if content := filled(update.Get("content")); content != "" && (content != c.content || c.chunks != nil) {
		c.content, c.chunks, c.reported = content, nil, false
	}
	c.status = cmp.Or(rawjson.Text(update.Get("status")), c.status)
	return c
}

func (c toolCall) ended() bool { return c.status == "completed" || c.status == "failed" }

// withChunk returns the call with one more item of content.
func (c toolCall) withChunk(item gjson.Result) toolCall {
	if item.IsObject() && len(c.chunks) < maxToolCallBytes {
		c.chunks = append(append(c.chunks, item.Raw...), ',')
	}
	return c
}

// joined returns the call with its chunks in its content. Doing that for each chunk
// would copy a long stream over and over.
func (c toolCall) joined() toolCall {
	if c.chunks == nil {
		return c
	}
	start := "["
	if earlier, ok := strings.CutSuffix(c.content, "]"); ok {
		start = earlier + ","
	}
	c.content, c.chunks = start+string(c.chunks[:len(c.chunks)-1])+"]", nil
	return c
}

func filled(value gjson.Result) string {
	if value.Type == gjson.Null || value.Type == gjson.JSON && len(strings.TrimSpace(value.Raw[1:])) <= 1 {
		return ""
	}
	return strings.Clone(value.Raw)
}

func (c toolCall) size() int {
	return len(c.name) + len(c.title) + len(c.kind) + len(c.input) + len(c.content) + len(c.chunks) + len(c.locations) + len(c.status)
}

// activity reads the result of a completed call.
func (c toolCall) activity() (fsm.ReportActivity, bool) {
	var texts []string
	for _, item := range rawjson.Items(gjson.Parse(c.joined().content)) {
		if part := rawjson.First(item, "content.text", "text").Str; part != "" {
			texts = append(texts, part)
		}
	}
	return taskstream.ParseActivity(c.name, strings.Join(texts, "\n"))
}

// files returns the paths that a call names, and whether its diffs show that all
// of them exist. A new file's diff has no old text.
func (c toolCall) files() (paths []string, existing bool) {
	exists := map[string]bool{}
	add := func(path string, known bool) {
		if before, seen := exists[path]; seen {
			exists[path] = before && known
		} else {
			paths, exists[path] = append(paths, path), known
		}
	}
	for _, item := range rawjson.Items(gjson.Parse(c.content)) {
		if item.Get("type").Str != "diff" {
			continue
		}
		changes := rawjson.Items(item.Get("changes"))
		for _, change := range changes {
			add(change.Get("path").Str, change.Get("operation").Str == "modify")
			if old := change.Get("oldPath"); old.Exists() {
				add(old.Str, false)
			}
		}
		if len(changes) == 0 {
			add(item.Get("path").Str, item.Get("oldText").Str != "")
		}
	}
	for _, location := range rawjson.Items(gjson.Parse(c.locations)) {
		add(location.Get("path").Str, exists[location.Get("path").Str])
	}
	return paths, len(paths) > 0 && !slices.ContainsFunc(paths, func(path string) bool { return !exists[path] })
}

// directory returns the one that a call's content notes, as in "[in api] (Run the tests)".
func (c toolCall) directory(note string) string {
	for _, item := range rawjson.Items(gjson.Parse(c.content)) {
		if rest, noted := strings.CutPrefix(item.Get("content.text").Str, note); noted {
			dir, _, _ := strings.Cut(rest+" ", "] ")
			return dir
		}
	}
	return ""
}

type toolCallKey struct{ session, id string }

// toolCalls remembers the newest calls, within a count and a size.
type toolCalls struct {
	calls *simplelru.LRU[toolCallKey, toolCall]
	bytes int
}

func newToolCalls() *toolCalls {
	t := &toolCalls{}
	// NewLRU fails only for a size below 1.
	t.calls, _ = simplelru.NewLRU(maxToolCalls, func(key toolCallKey, call toolCall) { t.bytes -= len(key.id) + call.size() })
	return t
}

func (t *toolCalls) get(key toolCallKey) toolCall {
	call, _ := t.calls.Get(key)
	return call
}

func (t *toolCalls) put(key toolCallKey, call toolCall) {
	if key.id == "" {
		return
	}
	t.calls.Remove(key)
	t.calls.Add(key, call)
	for t.bytes += len(key.id) + call.size(); t.bytes > maxToolCallBytes && t.calls.Len() > 1; {
		t.calls.RemoveOldest()
	}
}

// askOf returns what a call would ask for, without the options.
func (t *Tracker) askOf(id string, call toolCall) fsm.Ask {
	ask := fsm.Ask{
		Title: cmp.Or(call.title, call.name), Kind: fsm.ToolKind(call.kind), Tool: call.name, ToolCall: id,
		Input: json.RawMessage(call.input), Content: json.RawMessage(call.content), Volatile: t.profile.VolatileKeys,
		HeldBack: t.profile.DoesRoutineWork, TitleIsCommand: t.profile.TitleIsCommand && call.kind == string(fsm.KindExecute),
	}
	ask.Paths, ask.Existing = call.files()
	if t.profile.DirectoryNote != "" && ask.Kind == fsm.KindExecute {
		ask.Dir = call.directory(t.profile.DirectoryNote)
	}
	return ask
}

// readRequest reads a permission request of either version.
func (t *Tracker) readRequest(ts *trackedSession, params gjson.Result) fsm.Ask {
	subject, told := params.Get("subject"), rawjson.First(params, "toolCall", "subject.toolCall")
	id := cmp.Or(rawjson.Text(told.Get("toolCallId")), rawjson.Text(subject.Get("toolCallId")))
	key := toolCallKey{ts.id, id}
	known := t.tools.get(key)
	known.accounted = true
	t.tools.put(key, known)
	call := known.with(told).joined()
	if subject.Get("type").Str == "command" {
		call.kind, call.input = string(fsm.KindExecute), rawjson.Encode(struct {
			Command string `json:"command"`
			Cwd     string `json:"cwd,omitempty"`
		}{subject.Get("command").Str, subject.Get("cwd").Str})
	} else if !told.Exists() {
		call.input = cmp.Or(filled(subject), call.input)
	}
	ask := t.askOf(id, call)
	ask.Title, ask.Description = cmp.Or(rawjson.Text(params.Get("title")), ask.Title), rawjson.Text(params.Get("description"))
	// OpenCode's request leaves out the directory, which an earlier update may have had.
	ask.Dir = cmp.Or(ask.Dir, rawjson.Text(gjson.Get(known.input, "workdir")))
	if ask.Dir == "" && ask.Kind == fsm.KindExecute {
		// Only the request's own counts: an earlier input may have a key that the tool ignores.
		ask.Dir = cmp.Or(rawjson.Text(subject.Get("cwd")), rawjson.Text(told.Get("rawInput.cwd")))
	}
	if slices.ContainsFunc(t.profile.SwitchModeCalls, func(prefix string) bool { return strings.HasPrefix(id, prefix) }) {
		ask.Kind = fsm.KindSwitchMode
	}
	ask.Options = readAnswers(params.Get("options"))
	ask.ForPerson = t.profile.RejectFirstIsForPerson && len(ask.Options) > 0 && ask.Options[0].Kind.Effect() == fsm.Deny
	kind := ask.Kind
	namesMode := func(o fsm.Option) bool { return o.Kind.Effect() == fsm.Allow && t.profile.Modes[o.ID].Known() }
	if kind == "" && slices.ContainsFunc(ask.Options, namesMode) {
		kind = fsm.KindSwitchMode
	}
	for i, option := range ask.Options {
		ask.Options[i] = t.profile.Rate(option, kind)
	}
	return ask
}

func readAnswers(offered gjson.Result) []fsm.Option {
	var options []fsm.Option
	for _, item := range rawjson.Items(offered) {
		option := fsm.Option{ID: rawjson.Text(item.Get("optionId")), Name: rawjson.Text(item.Get("name")), Kind: fsm.OptionKind(rawjson.Text(item.Get("kind")))}
		switch twin := slices.IndexFunc(options, func(o fsm.Option) bool { return o.ID == option.ID }); {
		case len(options) > fsm.MaxOptions:
			return options // That is enough for it to be refused.
		case twin >= 0 && options[twin].Kind != option.Kind:
			options[twin].Kind = "ambiguous"
		case twin < 0 && option.ID != "":
			options = append(options, option)
		}
	}
	return options
}

// readAnswer reads an editor's reply to a request. An error, or anything else
// that is not a clear choice, is a deny.
func readAnswer(key string, reply message) fsm.Command {
	outcome := reply.Result.Get("outcome")
	switch option := rawjson.Text(outcome.Get("optionId")); {
	case reply.IsError():
		return fsm.Answer{Key: key, Effect: fsm.Deny, Reason: "the editor replied with an error", Relayed: true}
	case outcome.Get("outcome").Str == "cancelled":
		return fsm.Cancel{Key: key, Reason: "the editor cancelled it"}
	case outcome.Get("outcome").Str == "selected" && option != "":
		return fsm.Answer{Key: key, Option: option, Relayed: true}
	}
	return fsm.Answer{Key: key, Effect: fsm.Deny, Reason: "the editor's reply names no option", Relayed: true}
}
