package heal

import (
	"errors"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// Death is what a server error says about a session's temp tables.
// The zero value says nothing.
type Death struct {
	// Name is the table that does not exist.
	Name string
	// All is set when the backend has no temp schema, and so no temp table.
	All bool
}

// Parse reads an error in any server language. It only reports names for which
// ours returns true.
func Parse(err error, ours func(name string) bool) Death {
	var pgErr *pgconn.PgError
	if !errors.As(err, &pgErr) {
		return Death{}
	}
	switch pgErr.Code {
	case pgerrcode.InvalidSchemaName:
		return Death{All: quoted(pgErr.Message) == "pg_temp" && lookedUp(pgErr.Routine)}
	case pgerrcode.UndefinedTable:
		if name := unqualify(quoted(pgErr.Message)); lookedUp(pgErr.Routine) && name != "" && ours(name) {
			return Death{Name: name}
		}
	}
	return Death{}
}

// lookedUp reports whether the server routine raises its error after a failed
// catalog lookup. The same codes also come from a missing FROM-clause entry, from
// FOR UPDATE OF, from RAISE and from foreign servers, while the table is alive.
// Some proxies leave the routine out.
func lookedUp(routine string) bool {
	switch routine {
	case "parserOpenTable", "RangeVarGetRelidExtended", "DropErrorMsgNonExistent",
		"regclassin", "get_namespace_oid", "":
		return true
	}
	return false
}

// quoted returns the text between a message's outermost quotation marks. Every
// translation of these messages quotes exactly one thing, the name.
func quoted(message string) string {
	unquoted := func(r rune) bool { return !strings.ContainsRune(`"«»“”„「」`, r) }
	span := []rune(strings.TrimFunc(message, unquoted))
	if len(span) < 2 {
		return ""
	}
	name := string(span[1 : len(span)-1])
	if span[0] == '«' {
		name = strings.Trim(name, " \u00a0\u202f") // French pads its guillemets
	}
	return name
}

// unqualify removes pg_temp or pg_temp_3. Any other schema stays part of the name.
func unqualify(name string) string {
	schema, table, ok := strings.Cut(name, ".")
	if ok && (schema == "pg_temp" || strings.TrimRight(schema, "0123456789") == "pg_temp_") {
		return table
	}
	return name
}
