package main

func Example() {
	main()
	// Output:
	// imported 40 keys in 2 buckets
	// made 800 transfers
	// every audit found a total of 2000 and a true index
}
