package main

func Example() {
	main()
	// Output:
	// 200 jobs queued, 3 of them leased to consumers that died
	// 8 consumers finished 200 jobs, each once
}
