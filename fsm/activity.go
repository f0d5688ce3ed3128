package fsm

// ReportActivity records what a sub-agent did.
type ReportActivity struct {
	Content  string
	Thought  string
	ToolCall string
}

// ActivityReported holds an activity, redacted and cut to size.
type ActivityReported struct {
	Content  string `json:"content"`
	Thought  string `json:"thought,omitempty"`
	ToolCall string `json:"toolCall,omitempty"`
}

func (c ReportActivity) decide(d *decision) error {
	switch {
	case c.Content == "":
		return failf(ErrInvalid, "the activity has no content")
	case d.Phase == Closed:
		return d.wrongPhase()
	}
	d.emit(ActivityReported{
		Content:  d.env.Redact.text("activity", c.Content, MaxTextBytes),
		Thought:  d.env.Redact.text("thought", c.Thought, MaxTextBytes),
		ToolCall: clip(c.ToolCall, MaxNameBytes),
	})
	return nil
}

func (ActivityReported) apply(*State, Event) {}
