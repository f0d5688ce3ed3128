package policy_test

import (
	"fmt"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

func ExamplePolicy_Explain() {
	p, err := policy.Parse([]byte(`
rules:
  - {name: tests, effect: allow, commands: ['go test *']}
  - {name: push, effect: ask, commands: ['git push *'], approvals: 2}
`))
	if err != nil {
		panic(err)
	}
	explanation := p.Explain(policy.Call{Kind: fsm.KindExecute, Command: "go test ./... && git -C api push", Cwd: "/repo"})
	fmt.Println(explanation.Verdict, "for", explanation.Demands[0].Approvals, "approvals")
	for _, part := range explanation.Parts {
		fmt.Printf("%s: %s by %s\n", part.Text, part.Verdict, part.Rule)
	}
	// Output:
	// ask for 2 approvals
	// go test ./...: allow by tests
	// git -C api push: ask by push
}
