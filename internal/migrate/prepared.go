package migrate

import (
	"context"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
)

// Prepare prepares a statement on the new backend, and reports whether it could. One whose
// tables are missing is no reason to stay on the old backend, so that is no error.
func Prepare(ctx context.Context, to *pgx.Conn, name, sql string) (prepared bool, err error) {
	_, err = to.Prepare(ctx, name, sql)
	if namesMissingObject(err) {
		return false, nil
	}
	return err == nil, err
}

// Declare is Prepare for the text of a PREPARE statement.
func Declare(ctx context.Context, to *pgx.Conn, sql string) error {
	err := run(ctx, to, sql)
	if namesMissingObject(err) {
		return nil
	}
	return err
}

func namesMissingObject(err error) bool {
	code := sqlState(err)
	return code == pgerrcode.InvalidSchemaName || pgerrcode.IsSyntaxErrororAccessRuleViolation(code)
}
