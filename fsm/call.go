package fsm

import "cmp"

// RecordCall records a tool call that the agent made without asking, if the [Mandate] has
// RecordCalls. Of Call it takes what says which call it was.
type RecordCall struct {
	Call   Ask
	Failed bool
}

// CallRecorded holds a call that nobody was asked about, redacted and cut to size.
type CallRecorded struct {
	Title    string   `json:"title"`
	Kind     ToolKind `json:"kind"`
	Tool     string   `json:"tool,omitempty"`
	ToolCall string   `json:"toolCall,omitempty"`
	Command  string   `json:"command,omitempty"`
	Paths    []string `json:"paths,omitempty"`
	Failed   bool     `json:"failed,omitempty"`
	InForce
}

func (c RecordCall) decide(d *decision) error {
	if err := d.speaksForAgent(); err != nil || !d.mandate().RecordCalls {
		return err
	}
	if d.Phase == Closed {
		return d.wrongPhase()
	}
	call, redact := c.Call, d.env.Redact
	d.emit(CallRecorded{
		Title: redact.text("title", call.Title, MaxTitleBytes), Kind: ToolKind(clip(string(cmp.Or(call.Kind, KindOther)), MaxNameBytes)),
		Tool: clip(call.Tool, MaxNameBytes), ToolCall: clip(call.ToolCall, MaxNameBytes),
		Command: clip(call.commandLine(redact), MaxTextBytes), Paths: redact.paths(call.Paths), Failed: c.Failed, InForce: d.inForce(),
	})
	return nil
}

func (CallRecorded) apply(*State, Event) {}
