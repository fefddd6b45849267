package sqltext

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

// Quote returns a name as a quoted identifier.
func Quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// QuoteAll returns the names quoted, each behind the prefix, with commas between.
func QuoteAll(prefix string, names []string) string {
	return List(names, func(_ int, name string) string { return prefix + Quote(name) })
}

var literalEscaper = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// Literal returns a name as a string constant, for where no parameter can go.
func Literal(name string) string { return "E'" + literalEscaper.Replace(name) + "'" }

// List formats each item and puts commas between them.
func List[T any](items []T, format func(i int, item T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(i, item)
	}
	return strings.Join(parts, ", ")
}

// Cast converts a value to a type as the user spells it, which may end with a comment.
func Cast(value, spelling string) string { return "CAST(" + value + " AS " + spelling + "\n)" }

// Mentions reports whether the identifier stands anywhere in sql, outside strings and comments.
func Mentions(sql, identifier string, backslashes bool) bool {
	l := lexer{src: sql, backslashes: backslashes}
	for t := l.next(); t.kind != endOfText; t = l.next() {
		if t.isIdentifier() && t.identifier() == identifier {
			return true
		}
	}
	return false
}
