package sqltext

import (
	"errors"
	"strconv"
	"strings"
)

// Input is the identifier that stands for the caller's rows in a statement.
const Input = "pgtemp_input"

// ReplaceInput puts a subquery wherever sql names Input as a relation. Before
// PostgreSQL 16 a subquery needs an alias, so one is added where there is none.
func ReplaceInput(sql, subquery string, backslashes bool) (string, error) {
	var out strings.Builder
	l := lexer{src: sql, backslashes: backslashes}
	copied := 0
	for prev, t := (token{}), l.next(); t.kind != endOfText; {
		next := l.next()
		if t.isIdentifier() && len(t.text) >= len(Input) && t.identifier() == Input && !next.is(".") && !prev.is("as") {
			start, relation := t.start, "("+subquery+")"
			switch {
			case prev.is("table"):
				start, relation = prev.start, "SELECT * FROM "+relation+" AS "+Input
			case prev.is("(") && next.is(")"):
				relation = subquery
			case !prev.is("in") && !startsAlias(next):
				relation += " AS " + Input
			}
			out.WriteString(sql[copied:start] + relation)
			copied = t.end()
		}
		prev, t = t, next
	}
	if copied == 0 {
		return "", errors.New("pgtemp: the statement does not use its rows; name pgtemp.Input in a FROM or USING clause")
	}
	return out.String() + sql[copied:], nil
}

// LastParam returns the highest n among the statement's $n.
func LastParam(sql string, backslashes bool) (last int) {
	l := lexer{src: sql, backslashes: backslashes}
	for t := l.next(); t.kind != endOfText; t = l.next() {
		if t.kind == param {
			n, _ := strconv.Atoi(t.text[1:])
			last = max(last, n)
		}
	}
	return last
}

func startsAlias(t token) bool {
	switch LowerASCII(t.text) {
	case "cross", "except", "fetch", "for", "full", "group", "having", "inner", "intersect", "join", "left",
		"limit", "natural", "offset", "on", "order", "returning", "right", "union", "using", "where", "window", "with":
		return false
	}
	return t.isIdentifier()
}
