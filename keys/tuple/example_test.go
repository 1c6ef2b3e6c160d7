package tuple_test

import (
	"bytes"
	"fmt"
	"time"

	"github.com/boltwork/boltwork/keys/tuple"
)

func Example() {
	orders := tuple.New().Text("order")
	ninth, tenth := orders.Text("ann").Int(9), orders.Text("ann").Int(10)
	fmt.Println(ninth, tenth, bytes.Compare(ninth, tenth))

	anns := orders.Text("ann").Range()
	fmt.Println(anns.Contains(tenth), anns.Contains(orders.Text("anna").Int(1)))
	// Output:
	// ("order", "ann", 9) ("order", "ann", 10) -1
	// true false
}

func ExampleUnpack() {
	key := tuple.New().Text("reading").Int(-4).Time(time.Date(2030, 5, 1, 12, 0, 0, 0, time.UTC))

	var sensor int
	var at time.Time
	err := tuple.Unpack(key, nil, &sensor, &at)
	fmt.Println(sensor, at, err)
	fmt.Println(tuple.Unpack(key, nil, &sensor))
	// Output:
	// -4 2030-05-01 12:00:00 +0000 UTC <nil>
	// tuple does not match: ("reading", -4, 2030-05-01T12:00:00Z) has 3 fields, not 2
}
