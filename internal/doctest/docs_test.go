package doctest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/boltwork/boltwork"

// A snippet that is not a whole program is the body of a function. It may use
// ctx, db, and these packages.
var packages = []string{
	"bytes", "context", "errors", "fmt", "io", "iter", "log", "log/slog", "maps", "slices", "testing", "net/http", "os", "strconv", "strings", "time",
	"encoding/binary", "encoding/json",
	module + "/keys", module + "/keys/tuple", module + "/kv", module + "/kv/bucket", module + "/kv/bucket/boltfile", module + "/kv/monitor",
	module + "/rangelock", module + "/trace", module + "/trace/check", module + "/trace/check/checktest",
}

var (
	snippet = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	comment = regexp.MustCompile(`(?m)(^|\s)// .*`)
	link    = regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)
)

func pages(t *testing.T, patterns ...string) (root string, texts map[string]string) {
	root, err := filepath.Abs(filepath.Join("..", ".."))
	require.NoError(t, err)
	texts = make(map[string]string)
	for _, pattern := range patterns {
		names, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		for _, name := range names {
			text, err := os.ReadFile(name)
			require.NoError(t, err)
			texts[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
		}
	}
	return root, texts
}

// source makes a Go file of a snippet, whose errors point into the page.
func source(page string, line int, code string) string {
	at := fmt.Sprintf("//line %s:%d\n", page, line)
	if regexp.MustCompile(`(?m)^package `).MatchString(code) {
		return at + code
	}
	imports := `"context"; "` + module + `/kv"`
	for _, p := range packages {
		name := filepath.Base(p)
		if name != "context" && name != "kv" && regexp.MustCompile(`\b`+name+`\.[A-Z]`).MatchString(comment.ReplaceAllString(code, "")) {
			imports += fmt.Sprintf("; %q", p)
		}
	}
	return fmt.Sprintf("package snippet\nimport (%s)\nfunc _(ctx context.Context, db *kv.DB) error {\n%s%s\nreturn nil\n}\n", imports, at, code)
}

func TestSnippetsCompile(t *testing.T) {
	root, texts := pages(t, "*.md", "docs/*.md")
	scratch, overlay := t.TempDir(), make(map[string]string)
	args := []string{"build", "-overlay", filepath.Join(scratch, "overlay.json")}
	for page, text := range texts {
		for _, at := range snippet.FindAllStringSubmatchIndex(text, -1) {
			name := fmt.Sprint("snippet", len(overlay))
			file := filepath.Join(scratch, name+".go")
			require.NoError(t, os.WriteFile(file, []byte(source(page, 1+strings.Count(text[:at[2]], "\n"), text[at[2]:at[3]])), 0o600))
			overlay[filepath.Join(root, name, "snippet.go")] = file
			args = append(args, "./"+name)
		}
	}
	require.Greater(t, len(overlay), 1)
	config, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(args[2], config, 0o600))
	build := exec.CommandContext(t.Context(), "go", args...)
	build.Dir = root
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestLinksLeadSomewhere(t *testing.T) {
	_, texts := pages(t, "*.md", "docs/*.md", "contrib/*/*.md")
	require.NotEmpty(t, texts)
	for page, text := range texts {
		for _, m := range link.FindAllStringSubmatch(snippet.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), m[1])); err != nil {
				t.Errorf("%s links to %s", page, m[1])
			}
		}
	}
}
