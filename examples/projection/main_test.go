package main

func Example() {
	main()
	// Output: denials: map[careful:1]
}
