package monitor_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/monitor"
)

func ExampleHandler() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := kv.Open(dir, nil)
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()

	mux := http.NewServeMux()
	mux.Handle("/debug/store/", monitor.Handler(db))

	if err := db.Put(context.Background(), []byte("greeting"), []byte("hello")); err != nil {
		log.Panic(err)
	}
	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/debug/store/metrics", nil))
	for line := range strings.Lines(response.Body.String()) {
		if strings.Contains(line, "commits_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// # HELP boltwork_commits_total Commits written to the log.
	// # TYPE boltwork_commits_total counter
	// boltwork_commits_total 1
}
