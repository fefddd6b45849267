package session

import (
	"strings"

	"github.com/jackc/pgerrcode"
)

// assertion is a condition that must hold for the rest of a flight to run.
type assertion string

const (
	typesUnchanged  assertion = "pgtemp: a type name has a new meaning"
	targetUnchanged assertion = "pgtemp: the target table has changed"
	notBloated      assertion = "pgtemp: the table needs a reset"
	nameIsOurs      assertion = "pgtemp: the name belongs to another relation"
)

// sql returns an expression that raises an error unless the condition holds. Plain
// SQL has no RAISE, but a failed cast quotes its input in any server language.
func (a assertion) sql(condition string) string {
	return "(CASE WHEN " + condition + " THEN '0' ELSE '" + string(a) + "' END)::int"
}

func (a assertion) failed(err error) bool {
	pgErr := serverError(err)
	return pgErr.Code == pgerrcode.InvalidTextRepresentation && strings.Contains(pgErr.Message, string(a))
}
