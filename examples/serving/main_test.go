package main

func Example() {
	main()
	// Output: 8 steps of 3 layers on 4 PEs: every token is right
}
