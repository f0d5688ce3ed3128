package main

func Example() {
	main()
	// Output:
	// operator: allowing "Start on the plan?"
	// agent: allowed by user:operator, now in auto-edit mode
	// agent: a second answer loses; the request stays allowed
}
