package main

func Example() {
	main()
	// Output:
	// mean: [0.8125 -0.875] after shifts of [3] and [0]
	// joined: FixedPoint[1 4] with 7 value bits and [2 2 6 6] fractional bits: [6 -9 52 -56]
	// distance ends in an *integer.Add
}
