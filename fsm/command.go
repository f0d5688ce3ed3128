package fsm

// Command is something that a session is told or asked: one of this package's
// command structs, by value.
type Command interface {
	// CommandName returns a few fixed words for errors, traces and authorization.
	CommandName() string
	decide(*decision) error
}

// CommandName returns "init".
func (Init) CommandName() string { return "init" }

// CommandName returns "open".
func (Open) CommandName() string { return "open" }

// CommandName returns "close".
func (Close) CommandName() string { return "close" }

// CommandName returns "erase".
func (Erase) CommandName() string { return "erase" }

// CommandName returns "label".
func (Label) CommandName() string { return "label" }

// CommandName returns "import".
func (Import) CommandName() string { return "import" }

// CommandName returns "attach".
func (Attach) CommandName() string { return "attach" }

// CommandName returns "detach".
func (Detach) CommandName() string { return "detach" }

// CommandName returns "inherit".
func (Inherit) CommandName() string { return "inherit" }

// CommandName returns "start turn".
func (StartTurn) CommandName() string { return "start turn" }

// CommandName returns "check prompt".
func (CheckPrompt) CommandName() string { return "check prompt" }

// CommandName returns "cancel turn".
func (CancelTurn) CommandName() string { return "cancel turn" }

// CommandName returns "end turn".
func (EndTurn) CommandName() string { return "end turn" }

// CommandName returns "set".
func (Set) CommandName() string { return "set" }

// CommandName returns "relay set".
func (RelaySet) CommandName() string { return "relay set" }

// CommandName returns "set result".
func (SetResult) CommandName() string { return "set result" }

// CommandName returns "report".
func (Report) CommandName() string { return "report" }

// CommandName returns "ask".
func (Ask) CommandName() string { return "ask" }

// CommandName returns "answer".
func (Answer) CommandName() string { return "answer" }

// CommandName returns "cancel".
func (Cancel) CommandName() string { return "cancel" }

// CommandName returns "expire".
func (Expire) CommandName() string { return "expire" }

// CommandName returns "release".
func (Release) CommandName() string { return "release" }

// CommandName returns "set policy".
func (SetPolicy) CommandName() string { return "set policy" }

// CommandName returns "revoke".
func (Revoke) CommandName() string { return "revoke" }

// CommandName returns "report activity".
func (ReportActivity) CommandName() string { return "report activity" }

// CommandName returns "record call".
func (RecordCall) CommandName() string { return "record call" }

// CommandName returns "check rules".
func (CheckRules) CommandName() string { return "check rules" }

// CommandName returns "check call".
func (CheckCall) CommandName() string { return "check call" }

// CommandName returns "check ungated".
func (CheckUngated) CommandName() string { return "check ungated" }

// CommandName returns "enforce".
func (Enforce) CommandName() string { return "enforce" }

// CommandName returns "apply policy".
func (ApplyPolicy) CommandName() string { return "apply policy" }

// CommandName returns "freeze".
func (Freeze) CommandName() string { return "freeze" }

// CommandName returns "unfreeze".
func (Unfreeze) CommandName() string { return "unfreeze" }
