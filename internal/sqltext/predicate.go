package sqltext

import (
	"strconv"
	"strings"
)

// rewrite returns sql with each token replaced for which replace returns some text.
func rewrite(sql string, backslashes bool, replace func(all []token, i int) string) string {
	l := lexer{src: sql, backslashes: backslashes}
	var all []token
	for t := l.next(); t.kind != endOfText; t = l.next() {
		all = append(all, t)
	}
	var out strings.Builder
	copied := 0
	for i, t := range all {
		text := replace(all, i)
		if text != "" {
			out.WriteString(sql[copied:t.start])
			out.WriteString(text)
			copied = t.end()
		}
	}
	return out.String() + sql[copied:]
}

// tokenIs reports whether there is an ith token, and it is one of those given.
func tokenIs(all []token, i int, texts ...string) bool {
	for _, text := range texts {
		if i >= 0 && i < len(all) && all[i].is(text) {
			return true
		}
	}
	return false
}

// ReplaceColumns replaces each name that may be a column with what replace returns for it, unless
// that is empty. The expression must be as pg_get_expr prints it, with its keywords in upper case.
func ReplaceColumns(expression string, backslashes bool, replace func(name string) string) string {
	inType := false // the name of a type can be several words
	return rewrite(expression, backslashes, func(all []token, i int) string {
		t := all[i]
		isName := t.kind == quotedWord || t.kind == word && t.text == LowerASCII(t.text)
		afterCast := tokenIs(all, i-1, ":") && tokenIs(all, i-2, ":")
		inType = isName && (inType || afterCast || tokenIs(all, i-1, ")"))
		switch {
		case !isName || inType:
		case tokenIs(all, i-1, ".", "collate") || tokenIs(all, i+1, ".", "("):
		case tokenIs(all, i-2, "extract") && tokenIs(all, i+1, "from"):
		case tokenIs(all, i+1, "=") && tokenIs(all, i+2, ">"): // a named argument
		default:
			return replace(t.identifier())
		}
		return ""
	})
}

// ReplaceParams replaces each parameter with what replace returns for its number.
func ReplaceParams(sql string, backslashes bool, replace func(number int) string) string {
	return rewrite(sql, backslashes, func(all []token, i int) string {
		if all[i].kind != param {
			return ""
		}
		number, _ := strconv.Atoi(all[i].text[1:]) // the server refuses one that is too large
		return replace(number)
	})
}

// ColumnsOf returns the names that follow an alias and a dot.
func ColumnsOf(alias, sql string, backslashes bool) (names []string) {
	rewrite(sql, backslashes, func(all []token, i int) string {
		if i >= 2 && all[i].isIdentifier() && all[i-1].is(".") && all[i-2].isIdentifier() && all[i-2].identifier() == alias {
			names = append(names, all[i].identifier())
		}
		return ""
	})
	return names
}
