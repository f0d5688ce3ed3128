package mandate

import (
	"fmt"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

// Of returns what a namespace asks of a session, for a decision that is not recorded.
func Of(namespace fsm.Namespace) (fsm.Mandate, error) {
	m := fsm.Mandate{PolicyVersion: namespace.Policy.Version, Freezes: namespace.Freezes}
	if namespace.Policy.Version == 0 {
		return m, nil
	}
	p, err := policy.Parse([]byte(namespace.Policy.Text))
	if err != nil {
		return m, fmt.Errorf("the namespace's policy cannot be read: %w", err)
	}
	return withPolicy(m, p), nil
}
