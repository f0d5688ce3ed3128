package docstest_test

import (
	"bytes"
	"encoding/json"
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

	"github.com/turnstile/turnstile/internal/testkit"
)

const module = "github.com/turnstile/turnstile"

// ruleMaterial names the fields and methods of fsm from which a rule about levels, the
// ceiling, a freeze or held prompts would be made.
var ruleMaterial = []string{"Compare", "Ceiling", "AboveCeiling", "Imposed", "Frozen", "Freezes", "FreezesAt", "Blocked", "Grants"}

// reporter shows such things to people, and so has to read them.
const reporter = module + "/adapters/httpapi"

func TestAnAdapterHasNothingToMakeARuleFrom(t *testing.T) {
	packages := listPackages(t, "./adapters/...", "./internal/proxy")
	files := token.NewFileSet()
	config := types.Config{Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(packages[path].Export)
	})}
	for path, p := range packages {
		if p.DepOnly || path == reporter {
			continue
		}
		if slices.Contains(p.Imports, module+"/policy") {
			t.Errorf("%s imports policy; have the host apply it", path)
		}
		info := types.Info{Selections: map[*ast.SelectorExpr]*types.Selection{}}
		testkit.Must(config.Check(path, files, p.parse(files), &info))
		for at, selection := range info.Selections {
			if used := selection.Obj(); isRuleMaterial(used) {
				t.Errorf("%s uses %s; have fsm decide, and call that", files.Position(at.Pos()), used.Name())
			}
		}
	}
}

func isRuleMaterial(used types.Object) bool {
	return used.Pkg() != nil && used.Pkg().Path() == module+"/fsm" && slices.Contains(ruleMaterial, used.Name())
}

// listedPackage is what go list says of one.
type listedPackage struct {
	ImportPath, Dir, Export string
	GoFiles, Imports        []string
	DepOnly                 bool
}

// listPackages returns some packages and all that they depend on, by their paths.
func listPackages(t *testing.T, patterns ...string) map[string]listedPackage {
	args := strings.Fields("list -export -deps -json=ImportPath,Dir,Export,GoFiles,Imports,DepOnly")
	list := exec.Command("go", append(args, patterns...)...)
	list.Dir = root
	decoder := json.NewDecoder(bytes.NewReader(testkit.Must(list.Output())))
	packages := map[string]listedPackage{}
	for decoder.More() {
		var p listedPackage
		testkit.OK(t, decoder.Decode(&p))
		packages[p.ImportPath] = p
	}
	return packages
}

func (p listedPackage) parse(files *token.FileSet) (parsed []*ast.File) {
	for _, name := range p.GoFiles {
		parsed = append(parsed, testkit.Must(parser.ParseFile(files, filepath.Join(p.Dir, name), nil, 0)))
	}
	return parsed
}
