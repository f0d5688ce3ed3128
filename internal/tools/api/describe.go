package main

import (
	"fmt"
	"go/types"
	"reflect"
	"strings"
)

// describe returns a line for each thing in a package that a program can depend
// on, such that a compatible change only adds lines.
func describe(pkg *types.Package) []string {
	d := description{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			// A number is a limit or a version, which may grow. A string is a name on the wire.
			value := ""
			if text := object.Val().ExactString(); strings.HasPrefix(text, `"`) {
				value = " = " + text
			}
			d.add(object, "const %s %s%s", name, d.spell(object.Type()), value)
		case *types.Var:
			d.add(object, "var %s %s", name, d.spell(object.Type()))
		case *types.Func:
			d.add(object, "func %s%s", name, d.signature(object))
		case *types.TypeName:
			if object.Exported() {
				d.addType(object)
			}
		}
	}
	return d.lines
}

type description struct {
	pkg   *types.Package
	lines []string
}

func (d *description) add(object types.Object, format string, args ...any) {
	if object.Exported() {
		d.lines = append(d.lines, d.pkg.Name()+": "+fmt.Sprintf(format, args...))
	}
}

func (d *description) addType(object *types.TypeName) {
	name, typ := object.Name(), object.Type()
	switch under := typ.Underlying().(type) {
	case *types.Struct:
		d.add(object, "type %s struct", name)
		for i := range under.NumFields() {
			field, wire := under.Field(i), ""
			if tag, _, _ := strings.Cut(reflect.StructTag(under.Tag(i)).Get("json"), ","); tag != "" {
				wire = " json:" + tag
			}
			d.add(field, "field %s.%s %s%s", name, field.Name(), d.spell(field.Type()), wire)
		}
	case *types.Interface:
		// A new method would break every implementation, unless users can have none.
		var methods []string
		for method := range under.Methods() {
			if methods = append(methods, method.Name()); !method.Exported() {
				methods = []string{"sealed"}
				break
			}
		}
		d.add(object, "type %s interface {%s}", name, strings.Join(methods, ", "))
	default:
		d.add(object, "type %s %s", name, d.spell(under))
	}
	byValue := types.NewMethodSet(typ)
	for method := range byValue.Methods() {
		d.add(method.Obj(), "method %s.%s%s", name, method.Obj().Name(), d.signature(method.Obj()))
	}
	for method := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if byValue.Lookup(d.pkg, method.Obj().Name()) == nil {
			d.add(method.Obj(), "method *%s.%s%s", name, method.Obj().Name(), d.signature(method.Obj()))
		}
	}
}

func (d *description) signature(function types.Object) string {
	return strings.TrimPrefix(d.spell(function.Type()), "func")
}

// spell leaves out the names of a function's parameters, which are free to change.
func (d *description) spell(typ types.Type) string {
	if s, ok := typ.(*types.Signature); ok && s.TypeParams() == nil {
		typ = types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	}
	return types.TypeString(typ, func(other *types.Package) string {
		if other == d.pkg {
			return ""
		}
		return other.Name()
	})
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var vars []*types.Var
	for v := range tuple.Variables() {
		vars = append(vars, types.NewParam(v.Pos(), v.Pkg(), "", v.Type()))
	}
	return types.NewTuple(vars...)
}
