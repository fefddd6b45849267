package sqltext

import (
	"strconv"
	"strings"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// Statement is one statement of a SQL string.
type Statement struct {
	Verb       Verb
	Name       string // of the savepoint, prepared statement or setting
	Reads      bool   // it is a SELECT with no WITH before it, and so writes to no table that it names
	Chain      bool   // AND CHAIN
	Block      bool   // DO
	Start, End int
	Executes   string // the prepared statement that it runs, if any
	Refs       []Ref
	Settings   []Setting
}

// Ref is an identifier that names a pooled table.
type Ref struct {
	Start, End int
	Table      string
	Lease      uint64 // zero unless the identifier is a lease name
	Glued      bool   // the table's name has the schema inside its quotes, as in "pg_temp.t_1"
}

// Setting is a run-time parameter that a statement may set for the whole session.
// If Name is empty, it comes from parameter $Param or, with Param zero, from an expression.
type Setting struct {
	Name  string
	Param int
}

// Plain reports, much faster than Scan, that sql is one query or data change with
// nothing in it for Scan to find. It may say false of such a statement.
func Plain(sql string) bool {
	if !OneQuery(sql) {
		return false
	}
	// Both things to find, t_N and set_config, have an underscore after a t.
	for i := 0; ; {
		n := strings.IndexByte(sql[i:], '_')
		if n < 0 {
			return true
		}
		i += n + 1
		if rest := sql[i:]; i > 1 && sql[i-2]|0x20 == 't' && len(rest) > 5 &&
			(isDigit(rest[0]) && isDigit(rest[5]) || strings.EqualFold(rest[:6], "config")) {
			return false
		}
	}
}

// Scan splits sql into statements. Comments and strings are text, and hold no
// references; the dollar-quoted body of a DO block is code, and may.
func Scan(sql string, backslashes bool) []Statement {
	l := lexer{src: sql, backslashes: backslashes}
	var statements []Statement
	for l.pos < len(sql) {
		if st, ok := l.statement(); ok {
			statements = append(statements, st)
		}
	}
	return statements
}

func (l *lexer) statement() (st Statement, ok bool) {
	var (
		h      head
		prev   token
		parens int
		atomic bool // inside BEGIN ATOMIC … END, where semicolons end nothing
	)
	for {
		t := l.next()
		if t.kind == endOfText || t.is(";") && parens == 0 && !atomic {
			break
		}
		h.add(t)
		switch {
		case t.is("("):
			parens++
		case t.is(")"):
			parens = max(parens-1, 0)
		case t.is("atomic") && prev.is("begin") && parens == 0:
			atomic = h.tokens[0].is("create") && (h.has("function") || h.has("procedure"))
		case t.is("end") && (prev.is(";") || prev.is("atomic")):
			atomic = false
		case t.kind == dollarQuoted && h.tokens[0].is("do"):
			l.block(t, &st)
		case prev.is("execute") && t.isIdentifier() && (h.tokens[0].is("execute") || h.tokens[0].is("explain") || h.tokens[0].is("create")):
			st.Executes = t.identifier()
		default:
			l.note(t, &st)
		}
		prev = t
	}
	if h.n == 0 {
		return st, false
	}
	st.Start, st.End = h.tokens[0].start, prev.end()
	h.classify(&st, lexer{src: l.src[:st.End], pos: h.tokens[0].end(), backslashes: l.backslashes})
	return st, true
}

// block reads the body of a DO statement.
func (l *lexer) block(body token, st *Statement) {
	tag := strings.IndexByte(body.text[1:], '$') + 2
	inner := lexer{src: l.src[:max(body.end()-tag, body.start+tag)], pos: body.start + tag, backslashes: l.backslashes}
	for t := inner.next(); t.kind != endOfText; t = inner.next() {
		inner.note(t, st)
	}
}

// note records the token just read if it names a pooled table or calls set_config.
func (l *lexer) note(t token, st *Statement) {
	if !t.isIdentifier() || len(t.text) < len("set_config") {
		return
	}
	name := t.identifier()
	if table, lease, ok := pool.ParseName(name); ok {
		st.Refs = append(st.Refs, Ref{Start: t.start, End: t.end(), Table: table, Lease: lease})
	} else if bare, glued := strings.CutPrefix(name, "pg_temp."); glued {
		if table, _, ok := pool.ParseName(bare); ok && table == bare {
			st.Refs = append(st.Refs, Ref{Start: t.start, End: t.end(), Table: table, Glued: true})
		}
	} else if name == "set_config" {
		if setting, ok := l.setConfig(); ok {
			st.Settings = append(st.Settings, setting)
		}
	}
}

// setConfig reads ahead through set_config's arguments, and reports whether the
// call may outlast its transaction. Stopping at a nested call keeps Scan linear.
func (l lexer) setConfig() (setting Setting, lasting bool) {
	if !l.next().is("(") {
		return setting, false
	}
	first := l.next()
	prev := l.next()
	if prev.is(",") || prev.is(":") {
		switch first.kind {
		case literal:
			setting.Name = LowerASCII(first.unquoted())
		case param:
			setting.Param, _ = strconv.Atoi(first.text[1:])
		default:
		}
	}
	depth := 1
	if first.is("(") {
		depth++
	}
	for t, before := prev, first; t.kind != endOfText; prev, before, t = before, t, l.next() {
		switch {
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
			if depth == 0 {
				return setting, !prev.is(",") || !before.is("true") && before.text != "'t'" && before.text != "'true'"
			}
		case t.isIdentifier() && t.identifier() == "set_config":
			return setting, true
		}
	}
	return setting, true
}
