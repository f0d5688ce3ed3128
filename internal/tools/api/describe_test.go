package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"testing"
)

func api(t *testing.T, source string) []string {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", "package p\n"+source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return describe(pkg)
}

func TestOnlyABreakRemovesALine(t *testing.T) {
	for _, change := range []struct {
		before, after string
		breaks        bool
	}{
		{`func F(a int) {}`, `func F(b int) {}; func G() {}`, false},
		{`func F(a int) {}`, `func F(a int, more ...int) {}`, true},
		{`func f() {}`, ``, false},
		{`type T struct{ A int }`, `type T struct{ A, B int }`, false},
		{`type T struct{ A int }`, `type T struct{ A uint }`, true},
		{"type T struct{ A int `json:\"a\"` }", "type T struct{ A int `json:\"b\"` }", true},
		{`type T int; func (T) M() {}`, `type T int; func (*T) M() {}`, true},
		{`type I interface{ A() }`, `type I interface{ A(); B() }`, true},
		{`type I interface{ A(); x() }`, `type I interface{ A(); B(); x() }`, false},
		{`const Max = 1`, `const Max = 2`, false},
		{`const Name = "a"`, `const Name = "b"`, true},
	} {
		if lost := missing(api(t, change.before), api(t, change.after)); (len(lost) > 0) != change.breaks {
			t.Errorf("from %s to %s: lost %q", change.before, change.after, lost)
		}
	}
}
