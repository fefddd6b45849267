package pipeline

import (
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Statement is one statement of our own.
type Statement struct {
	SQL  string
	Args [][]byte
	// Formats has the format of each argument, or one for them all. Nil means text.
	Formats []int16
	// Prepare is set if the statement is sent often enough to be worth preparing.
	Prepare bool
	// Described, if set, is the prepared statement to run. If that has gone, the batch fails.
	Described *pgconn.StatementDescription

	// Scan receives each row of the result, as in pgx's Scan. Row, if set, is called after each.
	Scan []any
	Row  func()
	// Done, if set, is called once the statement has succeeded.
	Done func(fields []pgconn.FieldDescription, tag pgconn.CommandTag)

	onlyPrepare bool
}

// Binary is the Formats of a statement whose arguments are all binary.
var Binary = []int16{pgx.BinaryFormatCode}

// Statements returns statements that have no arguments and whose results are not read.
func Statements(sqls ...string) []Statement {
	all := make([]Statement, len(sqls))
	for i, sql := range sqls {
		all[i].SQL = sql
	}
	return all
}

// Text returns arguments in the text format.
func Text(values ...string) [][]byte {
	args := make([][]byte, len(values))
	for i, value := range values {
		args[i] = []byte(value)
	}
	return args
}

var elementEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Array returns the text of an array argument.
func Array(elements []string) string {
	quoted := make([]string, len(elements))
	for i, element := range elements {
		quoted[i] = `"` + elementEscaper.Replace(element) + `"`
	}
	return "{" + strings.Join(quoted, ",") + "}"
}

// Batch is the statements of one round trip, in the order of its fields. Outside a
// transaction they succeed or fail together.
type Batch struct {
	// Control begins or ends a transaction.
	Control []Statement
	// EndsTx is set if Control ends one.
	EndsTx bool
	// Guarded is whatever may fail for reasons of our own: checks and DDL. In the user's
	// transaction it runs in a savepoint, so that failure costs the user nothing.
	Guarded []Statement
	// Body runs after that savepoint is released. A savepoint that wrote would use up a
	// subtransaction ID, and past 64 of those a transaction slows the whole server.
	Body []Statement
}

const (
	beginGuard    = "SAVEPOINT pgtemp_guard"
	endGuard      = "RELEASE pgtemp_guard"
	rollBackGuard = "ROLLBACK TO pgtemp_guard; " + endGuard
)

// flatten returns the statements in order, and how many of them come before the body.
func (b *Batch) flatten(inUsersTx bool) (all []Statement, beforeBody int) {
	all = make([]Statement, 0, len(b.Control)+len(b.Guarded)+len(b.Body)+2)
	all = append(all, b.Control...)
	if inUsersTx && len(b.Guarded) > 0 {
		all = append(all, Statement{SQL: beginGuard})
		all = append(all, b.Guarded...)
		all = append(all, Statement{SQL: endGuard})
	} else {
		all = append(all, b.Guarded...)
	}
	return append(all, b.Body...), len(all)
}

func script(all []Statement) string {
	sqls := make([]string, len(all))
	for i := range all {
		sqls[i] = all[i].SQL
	}
	return strings.Join(sqls, "; ")
}

// Assertion is the message of an error that stops a batch when a condition is false.
type Assertion string

// SQL returns an expression that is 0, or raises the error unless the condition holds.
// Plain SQL has no RAISE, but a failed cast quotes its input in any server language.
func (a Assertion) SQL(condition string) string {
	return "(CASE WHEN " + condition + " THEN '0' ELSE '" + string(a) + "' END)::int"
}

// Failed reports whether err is the assertion's.
func (a Assertion) Failed(err error) bool {
	pgErr := ServerError(err)
	return pgErr.Code == pgerrcode.InvalidTextRepresentation && strings.Contains(pgErr.Message, string(a))
}
