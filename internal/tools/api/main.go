// Command api keeps the record of Turnstile's exported API, in api.txt.
//
// It fails if a recorded line is no longer true, which would break a program, or
// if something exported is not on record. With -add it records what is new. It
// never removes a line. Run it from the root of the module.
package main

import (
	"errors"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const record = "api.txt"

func main() {
	add := flag.Bool("add", false, "record what is new")
	flag.Parse()
	if err := run(*add); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(add bool) error {
	current, err := moduleAPI()
	if err != nil {
		return err
	}
	text, err := os.ReadFile(record)
	if err != nil && (!add || !errors.Is(err, os.ErrNotExist)) {
		return err
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if broken := missing(recorded, current); len(broken) > 0 {
		return fmt.Errorf("these are released, and may not be removed or changed:\n%s", strings.Join(broken, "\n"))
	}
	if add {
		return os.WriteFile(record, []byte(strings.Join(current, "\n")+"\n"), 0o644)
	}
	if added := missing(current, recorded); len(added) > 0 {
		return fmt.Errorf("these are new; record them with `go run ./internal/tools/api -add`:\n%s", strings.Join(added, "\n"))
	}
	return nil
}

// missing returns the lines that are not among others.
func missing(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// moduleAPI describes every package that a user can import.
func moduleAPI() ([]string, error) {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.DepOnly}}\t{{.Name}}", "./...")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, err
	}
	exports := map[string]string{}
	var public []string
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		exports[fields[0]] = fields[1]
		if fields[2] == "false" && fields[3] != "main" && !strings.Contains(fields[0]+"/", "/internal/") {
			public = append(public, fields[0])
		}
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var lines []string
	for _, path := range public {
		pkg, err := packages.Import(path)
		if err != nil {
			return nil, err
		}
		lines = append(lines, describe(pkg)...)
	}
	slices.Sort(lines)
	return lines, nil
}
