package view

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"
	"time"

	"github.com/boltwork/boltwork/trace/internal/digest"
)

//go:embed page
var files embed.FS

// scripts are the parts of the page's one script, in order.
var scripts = []string{"model.js", "draw.js", "panel.js", "input.js"}

// DefaultLimit is how many transactions, and how many waits, a page draws
// unless told otherwise. It is some five million events of short transactions.
const DefaultLimit = 250_000

// Options configure [Write].
type Options struct {
	Title string

	// From and To choose the part of the trace to draw. A zero To is its end.
	// The page's tables always cover the whole trace.
	From, To time.Duration

	// Limit bounds the transactions, and the waits, that are drawn. Past it the
	// page keeps the longest and says so. Zero means DefaultLimit.
	Limit int
}

// Validate reports whether the options make sense.
func (o Options) Validate() error {
	switch {
	case o.From < 0 || o.To != 0 && o.To <= o.From:
		return fmt.Errorf("there is no time in a trace from %s to %s", o.From, o.To)
	case o.Limit < 0:
		return fmt.Errorf("cannot draw %d transactions", o.Limit)
	}
	return nil
}

// Write reads the trace in r and writes its page to w. A trace that is cut
// short, or has lost events, is drawn with a warning.
func Write(w io.Writer, r io.Reader, opts Options) error {
	if err := opts.Validate(); err != nil {
		return err
	}
	var tally digest.Tally
	c := newCollector(opts.From, cmp.Or(opts.To, math.MaxInt64), cmp.Or(opts.Limit, DefaultLimit))
	if err := digest.Read(r, &tally, c); err != nil {
		return err
	}
	if opts.From > tally.To {
		return fmt.Errorf("the trace ends at %s, before %s", tally.To, opts.From)
	}
	return render(w, opts.Title, newData(c, &tally))
}

func render(w io.Writer, title string, d *data) error {
	page, err := template.ParseFS(files, "page/page.html")
	if err != nil {
		return err
	}
	style, err := join("style.css")
	if err != nil {
		return err
	}
	script, err := join(scripts...)
	if err != nil {
		return err
	}
	hash := sha256.Sum256([]byte(script))
	return page.Execute(w, struct {
		Title, ScriptHash string
		Style             template.CSS
		Script            template.JS
		Data              *data
	}{strings.ToValidUTF8(title, "?"), base64.StdEncoding.EncodeToString(hash[:]), template.CSS(style), template.JS(script), d})
}

// join concatenates files of the page. A browser hashes a script with its line
// ends normalized, and a checkout may have changed them.
func join(names ...string) (string, error) {
	var all []byte
	for _, name := range names {
		part, err := files.ReadFile("page/" + name)
		if err != nil {
			return "", err
		}
		all = append(all, part...)
	}
	return strings.ReplaceAll(string(all), "\r\n", "\n"), nil
}
