package docstest_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/internal/docstest"
)

const root = "../.."

// surroundings declares what the docs' fragments take for granted.
const surroundings = `package docs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/adapters/claude"
	"github.com/turnstile/turnstile/adapters/codex"
	"github.com/turnstile/turnstile/adapters/hook"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/adapters/otel"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/adapters/transcript"
	"github.com/turnstile/turnstile/adapters/webhook"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

var (
	ctx          context.Context
	err          error
	log          eventlog.Log
	host         *turnstile.Host
	s            *turnstile.Session
	result       turnstile.Result
	modes        []fsm.Choice
	mine         projections.Projection
	report       func(error)
	logger       *slog.Logger
	file         io.Reader
	urls         string
	agentStdin   io.Writer
	agentStdout  *bufio.Scanner
	publisher    message.Publisher
	subscriber   message.Subscriber
	tracers      trace.TracerProvider
	mux          *http.ServeMux
	server       *http.Server
	signedInUser func(*http.Request) (string, error)
)
`

func TestTheGoInTheDocsCompiles(t *testing.T) {
	source := surroundings
	for _, page := range docstest.Pages(t, root) {
		for _, block := range page.Blocks("go") {
			source += fmt.Sprintf("func _() {\n//line %s:%d\n%s}\n", page.Path, block.Line, block.Code)
		}
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "docs.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	config := types.Config{Importer: importer.ForCompiler(files, "gc", compiled(t, file)), Error: func(err error) {
		// A fragment need not use all that it declares.
		if !strings.Contains(err.Error(), "and not used") {
			t.Error(err)
		}
	}}
	_, _ = config.Check("docs", files, []*ast.File{file}, nil)
}

// compiled finds the export data of a file's imports.
func compiled(t *testing.T, file *ast.File) importer.Lookup {
	args := []string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}
	for _, spec := range file.Imports {
		args = append(args, strings.Trim(spec.Path.Value, `"`))
	}
	out, err := exec.Command("go", args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = export
	}
	return func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
}

func TestTheLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := docstest.Pages(t, root)
	anchors := map[string][]string{}
	for _, page := range pages {
		anchors[page.Path] = page.Anchors()
	}
	for _, page := range pages {
		for _, link := range page.Links() {
			path, anchor, hasAnchor := strings.Cut(link, "#")
			target := page.Path
			if path != "" {
				target = filepath.Join(filepath.Dir(page.Path), path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page.Path, err)
			} else if hasAnchor && !slices.Contains(anchors[target], anchor) {
				t.Errorf("%s: the link to %s names no heading", page.Path, link)
			}
		}
	}
}

func TestLinksAndAnchorsAreReadAsGitHubReadsThem(t *testing.T) {
	page := docstest.Page{Text: "# `hook claude|codex`\n[a](#x), [b\nc](d.md#e), [f](https://example.com), `g[h](i)`\n" +
		"```sh\n# j[k](l)\n```\n## Edge cases\n## Edge cases\n"}
	if got, want := page.Links(), []string{"#x", "d.md#e"}; !slices.Equal(got, want) {
		t.Errorf("the links are %q, want %q", got, want)
	}
	if got, want := page.Anchors(), []string{"hook-claudecodex", "edge-cases", "edge-cases-1"}; !slices.Equal(got, want) {
		t.Errorf("the anchors are %q, want %q", got, want)
	}
}

func TestAProgramOnNatslogDoesNotLinkTheServer(t *testing.T) {
	list := exec.Command("go", "list", "-deps", ".", "./eventlog/natslog", "./adapters/acp", "./adapters/httpapi", "./adapters/bus", "./adapters/transcript", "./adapters/webhook")
	list.Dir = root
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{"nats-io/nats-server", "go.opentelemetry.io", "google.golang.org/grpc"} {
		if strings.Contains(string(out), heavy) {
			t.Errorf("%s is linked", heavy)
		}
	}
}
