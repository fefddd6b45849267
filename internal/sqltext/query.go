package sqltext

import "strings"

// OneQuery reports whether sql is surely a single query or data change.
func OneQuery(sql string) bool {
	l := lexer{src: sql}
	first := l.next()
	if !first.is("select") && !first.is("insert") && !first.is("update") && !first.is("delete") && !first.is("with") {
		return false
	}
	_, afterSemicolon, _ := strings.Cut(sql, ";")
	return strings.TrimLeft(afterSemicolon, " \t\r\n") == ""
}

// ChangesData reports whether sql starts as a data change does. One may also hide in a WITH clause.
func ChangesData(sql string) bool {
	l := lexer{src: sql}
	first := l.next()
	return first.is("insert") || first.is("update") || first.is("delete") || first.is("merge")
}
