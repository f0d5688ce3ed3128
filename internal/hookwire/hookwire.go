// Package hookwire is the JSON in which a hook sends its steps to the HTTP API.
package hookwire

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// Step is an [fsm.Hook], without the fields that a client must not set.
type Step struct {
	Step   fsm.HookStep      `json:"step"`
	Agent  string            `json:"agent,omitempty"`
	Cwd    string            `json:"cwd,omitempty"`
	For    fsm.Actor         `json:"for,omitzero"`
	Labels map[string]string `json:"labels,omitempty"`
	// Ceiling may be "none", and Expire is written as in "90s".
	Ceiling string `json:"ceiling,omitempty"`
	Expire  string `json:"expire,omitempty"`

	Catalogs []fsm.Catalog `json:"catalogs,omitempty"`
	Mode     string        `json:"mode,omitempty"`
	Level    fsm.Level     `json:"level,omitempty"`
	Model    string        `json:"model,omitempty"`
	Thought  *fsm.Thought  `json:"thought,omitempty"`

	Call     Call `json:"call,omitzero"`
	Question bool `json:"question,omitempty"`
	Raced    bool `json:"raced,omitempty"`
	Failed   bool `json:"failed,omitempty"`

	Permission string `json:"permission,omitempty"`
	Reason     string `json:"reason,omitempty"`
}

// Call is the call of a [Step].
type Call struct {
	Key         string          `json:"key,omitempty"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	Origin      string          `json:"origin,omitempty"`
	Kind        fsm.ToolKind    `json:"kind,omitempty"`
	Tool        string          `json:"tool,omitempty"`
	ToolCall    string          `json:"toolCall,omitempty"`
	Input       json.RawMessage `json:"input,omitempty"`
	Content     json.RawMessage `json:"content,omitempty"`
	Dir         string          `json:"dir,omitempty"`
	Paths       []string        `json:"paths,omitempty"`
	ForPerson   bool            `json:"forPerson,omitempty"`
}

const noCeiling = "none"

// Of returns the form of a command.
func Of(c fsm.Hook) Step {
	call, report := c.Call, c.Report
	s := Step{
		Step: c.Step, Agent: c.Agent, Cwd: c.Cwd, For: c.For, Labels: c.Labels,
		Catalogs: report.Catalogs, Mode: report.Mode, Level: report.Level, Model: report.Model, Thought: report.Thought,
		Call: Call{
			Key: call.Key, Title: call.Title, Description: call.Description, Origin: call.Origin, Kind: call.Kind, Tool: call.Tool,
			ToolCall: call.ToolCall, Input: call.Input, Content: call.Content, Dir: call.Dir, Paths: call.Paths, ForPerson: call.ForPerson,
		},
		Question: c.Question, Raced: c.Raced, Failed: c.Failed, Permission: c.Permission, Reason: c.Reason,
	}
	if ceiling := c.Policy.Ceiling; ceiling != nil {
		s.Ceiling = string(*ceiling)
		if *ceiling == fsm.LevelUnknown {
			s.Ceiling = noCeiling
		}
	}
	if expire := c.Policy.Expire; expire != nil {
		s.Expire = expire.String()
	}
	return s
}

// Command is the inverse of [Of]. Its error matches [fsm.ErrInvalid].
func (s Step) Command() (fsm.Hook, error) {
	call := s.Call
	c := fsm.Hook{
		Step: s.Step, Agent: s.Agent, Cwd: s.Cwd, For: s.For, Labels: s.Labels,
		Report: fsm.Report{Catalogs: s.Catalogs, Mode: s.Mode, Level: s.Level, Model: s.Model, Thought: s.Thought},
		Call: fsm.Ask{
			Key: call.Key, Title: call.Title, Description: call.Description, Origin: call.Origin, Kind: call.Kind, Tool: call.Tool,
			ToolCall: call.ToolCall, Input: call.Input, Content: call.Content, Dir: call.Dir, Paths: call.Paths, ForPerson: call.ForPerson,
			Volatile: []string{"description"}, // A model words it anew each time.
		},
		Question: s.Question, Raced: s.Raced, Failed: s.Failed, Permission: s.Permission, Reason: s.Reason,
	}
	if s.Ceiling != "" {
		ceiling, err := fsm.ParseLevel(s.Ceiling)
		if err != nil && s.Ceiling != noCeiling {
			return c, err
		}
		c.Policy.Ceiling = &ceiling
	}
	if s.Expire != "" {
		expire, err := time.ParseDuration(s.Expire)
		if err != nil {
			return c, fmt.Errorf(`%w: the expiry %.40q is not a duration such as "90s"`, fsm.ErrInvalid, s.Expire)
		}
		c.Policy.Expire = &expire
	}
	return c, nil
}
