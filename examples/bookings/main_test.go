package main

func Example() {
	main()
	// Output:
	// 3 requests booked, 147 refused
	// room 0 has 1 stay
	// room 1 has 1 stay
	// room 2 has 1 stay
}
