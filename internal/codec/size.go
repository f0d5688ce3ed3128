package codec

import "github.com/turnstile/turnstile/fsm"

// The sizes of what a request and an option hold beside their long texts.
const (
	requestBytes = 400
	optionBytes  = 50
)

// RequestBytes returns about how large a request is, in memory or encoded.
func RequestBytes(r *fsm.Request) int {
	size := requestBytes + len(r.Title) + len(r.Description) + len(r.Command) + len(r.Dir) + len(r.Input) + len(r.Content)
	for _, path := range r.Paths {
		size += len(path)
	}
	for _, option := range r.Options {
		size += optionBytes + len(option.ID) + len(option.Name)
	}
	for _, demand := range r.Demands {
		size += optionBytes + len(demand.Rule) + len(demand.Reason)
		for _, approver := range demand.Approvers {
			size += len(approver)
		}
	}
	return size
}
