package monitor

import (
	"encoding/json"
	"net/http"
	"path"

	"github.com/boltwork/boltwork/kv"
)

// Handler returns a handler that shows db. It may be mounted under any prefix,
// with or without [http.StripPrefix], as only the last element of the path counts:
//
//	metrics          the figures, in Prometheus's text format
//	status.json      the figures, the shards, and the locks with their waiters
//	trace?seconds=N  a trace of the next N seconds; or the last moments, if the
//	                 application is recording to a ring
//	anything else    the page
//
// It answers GET and HEAD. The page and status.json call [kv.DB.Locks], which
// pauses locking for a moment; metrics does not.
func Handler(db *kv.DB) http.Handler { return handler{db} }

type handler struct{ db *kv.DB }

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the monitor is read-only", http.StatusMethodNotAllowed)
		return
	}
	// A write fails only when the client has gone, and then there is nobody to tell.
	switch _, name := path.Split(r.URL.Path); name {
	case "metrics":
		header.Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = w.Write(appendMetrics(nil, observe(h.db)))
	case "status.json":
		header.Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(h.report())
	case "trace":
		h.serveTrace(w, r)
	default:
		h.servePage(w, r)
	}
}
