package policy

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const assigns = "it sets a variable, which can change what other commands do"

// statement reads one, and returns where the shell may be if it succeeds.
func (r *reader) statement(stmt *syntax.Stmt) directories {
	for i := range stmt.Comments {
		r.comment(&stmt.Comments[i])
	}
	before := r.dirs
	succeeded := r.command(stmt)
	after := r.dirs

	r.dirs = before
	for _, redirect := range stmt.Redirs {
		r.redirect(redirect)
	}
	if stmt.Background {
		return before
	}
	r.dirs = after
	if stmt.Negated {
		return after
	}
	return succeeded
}

func (r *reader) command(stmt *syntax.Stmt) directories {
	switch cmd := stmt.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		return r.call(cmd, stmt.Redirs)
	case *syntax.BinaryCmd:
		return r.binary(cmd)
	case *syntax.Block, *syntax.IfClause, *syntax.CaseClause:
		r.nested(cmd)
	case *syntax.Subshell:
		r.subshell(cmd)
	case *syntax.WhileClause:
		r.loop(cmd)
	case *syntax.ForClause:
		r.forLoop(cmd)
	case *syntax.TimeClause:
		r.timed(cmd)
	case *syntax.DeclClause:
		r.construct(cmd, cmd.Variant.Value, assigns)
	case *syntax.LetClause:
		r.construct(cmd, "let", assigns)
	case *syntax.FuncDecl:
		r.construct(cmd, "function", "it defines a function, which can stand in for any command")
	case *syntax.CoprocClause:
		r.construct(cmd, "coproc", assigns)
	case *syntax.TestClause:
		r.construct(cmd, "[[", "[[ can run code that is in a variable or a subscript")
	default:
		r.construct(cmd, "((", evaluates)
	}
	return r.dirs
}

// construct reads syntax that no rule allows. A guard can name it by its keyword.
func (r *reader) construct(node syntax.Node, keyword, why string) {
	command := []word{{keyword, literal}, {expansion, unknown}}
	r.parts = append(r.parts, part{text: r.textOf(node), command: command, obstacle: why})
	r.nested(node)
}

func (r *reader) binary(cmd *syntax.BinaryCmd) directories {
	before := r.dirs
	succeeded := r.statement(cmd.X)
	either := r.dirs
	switch cmd.Op {
	case syntax.AndStmt:
		r.dirs = succeeded
		succeeded = r.statement(cmd.Y)
		r.dirs = r.dirs.or(either)
		return succeeded
	case syntax.OrStmt:
		return r.statement(cmd.Y).or(succeeded)
	}
	// Some shells run the last command of a pipeline themselves, so its cd may count.
	r.dirs = before
	r.statement(cmd.Y)
	return r.dirs
}

func (r *reader) subshell(node syntax.Node) {
	before := r.dirs
	r.nested(node)
	r.dirs = before
}

// loop reads the body once. If that changes directory, the next round starts elsewhere.
func (r *reader) loop(node syntax.Node) {
	before, first := r.dirs, len(r.parts)
	r.nested(node)
	if r.dirs.unsure == before.unsure && slices.Equal(r.dirs.paths, before.paths) {
		return
	}
	r.dirs.unsure = true
	for i := first; i < len(r.parts); i++ {
		r.parts[i].dirs = r.parts[i].dirs.or(r.dirs)
	}
}

func (r *reader) forLoop(loop *syntax.ForClause) {
	words, overWords := loop.Loop.(*syntax.WordIter)
	if !overWords || loop.Select || !harmlessVariable(words.Name.Value) {
		r.refuse(r.textOf(loop.Loop), assigns)
	}
	r.loop(loop)
}

// timed reads the keyword time. To the parser, an option of the program of that name is
// the start of the command.
func (r *reader) timed(clause *syntax.TimeClause) {
	if clause.Stmt != nil {
		call, ok := clause.Stmt.Cmd.(*syntax.CallExpr)
		if ok && len(call.Args) > 0 && readWord(call.Args[0]).isOption() {
			r.refuse(r.textOf(clause), "shells differ on the options of time")
			program := &syntax.Lit{ValuePos: clause.Time, Value: "time"}
			call.Args = slices.Insert(call.Args, 0, &syntax.Word{Parts: []syntax.WordPart{program}})
		}
	}
	r.nested(clause)
}

// comment handles a backslash at the end of one. The parser joins the next line to the
// command, where a shell starts another.
func (r *reader) comment(comment *syntax.Comment) {
	if !strings.HasSuffix(comment.Text, "\\\n") {
		return
	}
	r.refuse("#"+strings.TrimSpace(comment.Text), "a comment ends in a backslash")
	_, rest, _ := strings.Cut(r.between(comment.Pos(), syntax.Pos{}), "\n")
	r.salvage(rest)
}

// nested reads what is inside a node, one level deeper.
func (r *reader) nested(node syntax.Node) {
	if r.descend() {
		r.children(node)
	}
	r.ascend()
}

// children finds the statements and expansions below a node, wherever they are.
func (r *reader) children(parent syntax.Node) {
	syntax.Walk(parent, func(node syntax.Node) bool {
		if node == parent {
			return true
		}
		switch node := node.(type) {
		case *syntax.Stmt:
			r.statement(node)
		case *syntax.Comment:
			r.comment(node)
		case *syntax.CmdSubst:
			r.substitution(node)
		case *syntax.ProcSubst:
			r.subshell(node)
		case *syntax.ParamExp:
			r.parameter(node)
		case *syntax.ArithmExp:
			r.arithmetic(node)
		case *syntax.ExtGlob:
			r.refuse(r.textOf(node), "an extended glob can hide a substitution")
			r.salvage(node.Pattern.Value)
		case *syntax.ParenArithm, *syntax.ParenTest:
			r.nested(node)
		default:
			return !r.overflow
		}
		return false
	})
}
