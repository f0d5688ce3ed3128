package httpapi

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// The bodies are types of their own, and not the commands of package fsm, so that
// a client cannot reach the fields that only the owner of an agent's link may set.
// Nor can it name volatile keys, which would make a remembered answer cover more
// than the person was shown.

type createBody struct {
	ID     string            `json:"id"`
	Agent  string            `json:"agent"`
	Cwd    string            `json:"cwd"`
	Labels map[string]string `json:"labels"`
	Policy struct {
		Ceiling string   `json:"ceiling"`
		Auto    bool     `json:"auto"`
		Expire  duration `json:"expire"`
	} `json:"policy"`
	Modes    []fsm.Choice `json:"modes"`
	Models   []fsm.Choice `json:"models"`
	Thoughts []fsm.Choice `json:"thoughts"`
	Mode     string       `json:"mode"`
	Model    string       `json:"model"`
	Thought  scalar       `json:"thought"`
}

func (b createBody) command() (init fsm.Init, err error) {
	init = fsm.Init{
		Agent: b.Agent, Cwd: b.Cwd, Labels: b.Labels,
		Policy: fsm.Policy{Auto: b.Policy.Auto, Expire: time.Duration(b.Policy.Expire)},
		Modes:  b.Modes, Models: b.Models, Thoughts: b.Thoughts,
		Mode: b.Mode, Model: b.Model, Thought: string(b.Thought),
	}
	if b.Policy.Ceiling != "" {
		init.Policy.Ceiling, err = fsm.ParseLevel(b.Policy.Ceiling)
	}
	return init, err
}

type reportBody struct {
	Catalogs      []fsm.Catalog     `json:"catalogs"`
	Mode          string            `json:"mode"`
	Model         string            `json:"model"`
	Thought       *fsm.Thought      `json:"thought"`
	ContextTokens int               `json:"contextTokens"`
	Options       map[string]scalar `json:"options"`
}

func (b reportBody) command() fsm.Command { return b.report() }

func (b reportBody) report() fsm.Report {
	report := fsm.Report{Catalogs: b.Catalogs, Mode: b.Mode, Model: b.Model, Thought: b.Thought, ContextTokens: b.ContextTokens}
	// Sorted, so that a repeat under an idempotency key is the same command.
	for _, name := range slices.Sorted(maps.Keys(b.Options)) {
		report.Options = append(report.Options, fsm.OptionValue{Setting: name, Value: string(b.Options[name])})
	}
	return report
}

type askBody struct {
	Key         string          `json:"key"`
	Title       string          `json:"title"`
	Description string          `json:"description"`
	Origin      string          `json:"origin"`
	Kind        fsm.ToolKind    `json:"kind"`
	Tool        string          `json:"tool"`
	ToolCall    string          `json:"toolCall"`
	Input       json.RawMessage `json:"input"`
	Content     json.RawMessage `json:"content"`
	Dir         string          `json:"dir"`
	Paths       []string        `json:"paths"`
	Existing    bool            `json:"existing"`
	ForPerson   bool            `json:"forPerson"`
	Options     []struct {
		ID      string         `json:"id"`
		Name    string         `json:"name"`
		Kind    fsm.OptionKind `json:"kind"`
		LeadsTo fsm.Level      `json:"leadsTo"`
	} `json:"options"`
	Timeout duration `json:"timeout"`
}

func (b askBody) command() (fsm.Ask, error) {
	ask := fsm.Ask{
		Key: b.Key, Title: b.Title, Description: b.Description, Origin: b.Origin,
		Kind: b.Kind, Tool: b.Tool, ToolCall: b.ToolCall, Input: b.Input, Content: b.Content,
		Dir: b.Dir, Paths: b.Paths, Existing: b.Existing, ForPerson: b.ForPerson, Timeout: time.Duration(b.Timeout),
	}
	if b.Title == "" {
		return ask, invalid(`a request needs a "title" that says what it is for`)
	}
	for _, option := range b.Options {
		if option.Kind.Effect() == "" {
			return ask, invalid("option %.80q needs the kind allow_once, allow_always, reject_once or reject_always", option.ID)
		}
		ask.Options = append(ask.Options, fsm.Option{ID: option.ID, Name: option.Name, Kind: option.Kind, LeadsTo: option.LeadsTo})
	}
	return ask, nil
}

type callBody struct {
	Title    string          `json:"title"`
	Kind     fsm.ToolKind    `json:"kind"`
	Tool     string          `json:"tool"`
	ToolCall string          `json:"toolCall"`
	Input    json.RawMessage `json:"input"`
	Paths    []string        `json:"paths"`
	Failed   bool            `json:"failed"`
}

func (b callBody) command() fsm.Command {
	call := fsm.Ask{Title: b.Title, Kind: b.Kind, Tool: b.Tool, ToolCall: b.ToolCall, Input: b.Input, Paths: b.Paths}
	return fsm.RecordCall{Call: call, Failed: b.Failed}
}

type (
	answerBody struct {
		Option      string   `json:"option"`
		Reason      string   `json:"reason"`
		Remember    bool     `json:"remember"`
		RememberFor duration `json:"rememberFor"`
	}
	setBody struct {
		Value scalar `json:"value"`
	}
	labelsBody struct {
		Labels map[string]string `json:"labels"`
	}
	openBody struct {
		Agent string `json:"agent"`
		Cwd   string `json:"cwd"`
	}
	activityBody struct {
		Content  string `json:"content"`
		Thought  string `json:"thought"`
		ToolCall string `json:"toolCall"`
	}
	reasonBody struct {
		Reason string `json:"reason"`
	}
	endTurnBody    reasonBody
	cancelTurnBody reasonBody
	startTurnBody  struct{}
	closeBody      struct{}
)

func (b labelsBody) command() fsm.Command     { return fsm.Label{Labels: b.Labels} }
func (b endTurnBody) command() fsm.Command    { return fsm.EndTurn{Reason: b.Reason} }
func (b cancelTurnBody) command() fsm.Command { return fsm.CancelTurn{Reason: b.Reason} }
func (startTurnBody) command() fsm.Command    { return fsm.StartTurn{} }
func (closeBody) command() fsm.Command        { return fsm.Close{} }

func (b openBody) command() fsm.Command {
	return fsm.Open{Agent: b.Agent, Cwd: b.Cwd, How: fsm.OpenedAgain}
}

func (b activityBody) command() fsm.Command {
	return fsm.ReportActivity{Content: b.Content, Thought: b.Thought, ToolCall: b.ToolCall}
}

// duration is written as in "90s" or "1h30m".
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return invalid(`%.40q is not a duration such as "90s"`, text)
	}
	*d = duration(parsed)
	return nil
}

// scalar is the value of a setting. A budget may be sent as a number, and a
// switch as true or false.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"', 'n', '{', '[':
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}
