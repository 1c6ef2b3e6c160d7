package check_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/boltwork/boltwork/trace/check"
)

func ExampleTrace() {
	report, err := check.Trace(strings.NewReader(`
		{"kind":"start"}
		{"kind":"begin","owner":1}
		{"kind":"io_begin","owner":1}
		{"kind":"io_end","owner":1,"mode":"SH","key":"a"}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
	// Output:
	// violated: rule 6 (all I/O runs under the right lock)
	// owner 1 reads "a", but holds no SH lock on "a"
	//   1 0.000000000 begin owner=1
	//   2 0.000000000 io_begin owner=1
	// > 3 0.000000000 io_end owner=1 mode=SH key="a"
}
