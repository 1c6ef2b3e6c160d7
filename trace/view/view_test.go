package view_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/trace/view"
)

func ExampleWrite() {
	data, err := os.ReadFile("../testdata/sample.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	var page strings.Builder
	if err := view.Write(&page, bytes.NewReader(data), view.Options{Title: "sample"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(regexp.MustCompile(`<title>.*`).FindString(page.String()))
	// Output: <title>sample · Boltwork trace</title>
}

func sample(tb testing.TB) []byte {
	tb.Helper()
	data, err := os.ReadFile("../testdata/sample.jsonl")
	require.NoError(tb, err)
	return data
}

func pageOf(t *testing.T, data []byte, opts view.Options) string {
	t.Helper()
	var page strings.Builder
	require.NoError(t, view.Write(&page, bytes.NewReader(data), opts))
	return page.String()
}

// drawn returns the ids of a page's transactions, and its warnings.
func drawn(t *testing.T, page string) (ids []int64, warnings string) {
	t.Helper()
	var data struct {
		Txs      []int64
		Warnings []string
	}
	require.NoError(t, json.Unmarshal([]byte(regexp.MustCompile(`application/json">(.*)</script>`).FindStringSubmatch(page)[1]), &data))
	for i := 0; i < len(data.Txs); i += 8 {
		ids = append(ids, data.Txs[i])
	}
	return ids, strings.Join(data.Warnings, "\n")
}

func TestHostileTextIsNeverMarkup(t *testing.T) {
	page := pageOf(t, sample(t), view.Options{Title: "</title><script>"})
	assert.Equal(t, 2, strings.Count(page, "<script"))
	assert.Equal(t, 2, strings.Count(page, "</script"))
	assert.NotContains(t, page, "<img")
	assert.NotContains(t, page, "<!--")
	assert.Contains(t, page, "default-src 'none'")
}

func TestWhatIsLeftOutIsSaid(t *testing.T) {
	ids, warnings := drawn(t, pageOf(t, sample(t), view.Options{}))
	assert.Equal(t, []int64{1, 2, 3, 4, 5}, ids)
	assert.Empty(t, warnings)

	ids, warnings = drawn(t, pageOf(t, sample(t), view.Options{Limit: 2}))
	assert.Equal(t, []int64{1, 2}, ids)
	assert.Contains(t, warnings, "Of 5 transactions, the 2 longest are drawn (49ms or more)")

	ids, warnings = drawn(t, pageOf(t, sample(t), view.Options{From: 60 * time.Millisecond, To: 75 * time.Millisecond}))
	assert.Equal(t, []int64{2, 4}, ids)
	assert.Contains(t, warnings, "Only 60ms to 75ms")
}
