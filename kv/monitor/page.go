package monitor

import (
	"crypto/sha256"
	_ "embed" // for the page
	"encoding/base64"
	"html/template"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/boltwork/boltwork/internal/status"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/style.css
	pageStyle string
	//go:embed page/live.js
	pageScript string
)

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"bytes":  func(n int64) string { return humanize.IBytes(uint64(n)) },
		"number": humanize.Comma,
	}).Parse(pageHTML))
})

type page struct {
	*report
	Base   string // what comes before the name in a link
	Style  template.CSS
	Script template.JS
}

func (h handler) servePage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; connect-src 'self'; form-action 'self'; base-uri 'none'; "+
		"img-src data:; style-src "+allow(pageStyle)+"; script-src "+allow(pageScript))
	_ = pageTemplate().Execute(w, page{h.report(), linkBase(r), template.CSS(pageStyle), template.JS(pageScript)})
}

// allow returns the hash by which a policy admits inline source. A browser takes
// it after making line endings LF, which in a checkout on Windows they may not be.
func allow(source string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(source, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// linkBase makes links relative, so that they work behind a proxy too. It goes by
// the path that the client sent, which may lack its last slash.
func linkBase(r *http.Request) string {
	u, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		u = r.URL
	}
	if _, last := path.Split(u.EscapedPath()); last != "" {
		return "./" + last + "/"
	}
	return "./"
}

// Largest returns the size of the largest shard file, which the bars are drawn against.
func (p page) Largest() (size int64) {
	for _, s := range p.Shards {
		size = max(size, s.FileBytes, s.LiveBytes)
	}
	return size
}

// ShownShards returns as many shards as a page can usefully have.
func (p page) ShownShards() list[status.Shard] {
	return list[status.Shard]{len(p.Shards), p.Shards[:min(len(p.Shards), 5*maxListed)]}
}

// Unit returns "bytes", "seconds" or "".
func (f figure) Unit() string {
	for _, unit := range []string{"bytes", "seconds"} {
		if strings.HasSuffix(strings.TrimSuffix(f.Name, "_total"), unit) {
			return unit
		}
	}
	return ""
}

// Text returns the value for people.
func (f figure) Text() string {
	switch d := time.Duration(f.Value * float64(time.Second)); {
	case f.Unit() == "bytes":
		return humanize.IBytes(uint64(f.Value))
	case f.Unit() == "":
		return humanize.Comma(int64(f.Value))
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	default:
		return d.Round(time.Millisecond).String()
	}
}
