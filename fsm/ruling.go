package fsm

// Ruling is what the rules of a namespace's policy make of a call.
type Ruling struct {
	Verdict Verdict `json:"verdict"`
	// Rule names the rule that decided, and Reason is the one that it gives.
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Demands holds those of every ask rule that matches, if the verdict is to ask.
	Demands []Demand `json:"demands,omitempty"`
}

// Demand is what an ask rule requires of the answers to a request.
type Demand struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason,omitempty"`
	// Approvals is how many different actors must allow it. Zero counts as one.
	Approvals int `json:"approvals,omitempty"`
	// Approvers are patterns for the actors who may answer, as KIND:ID, in which * is
	// any text and ? any character. Without them, anybody may.
	Approvers []string `json:"approvers,omitempty"`
	// NotOwner refuses an allow from whomever the agent works for.
	NotOwner bool `json:"notOwner,omitempty"`
}

// MaxApprovals limits the approvals that a request can need.
const MaxApprovals = 16
