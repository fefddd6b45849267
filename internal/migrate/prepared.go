package migrate

import (
	"context"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
)

// Prepare prepares a statement on the new backend, and reports whether it could. One whose
// tables are missing is no reason to stay on the old backend, so that is no error.
func Prepare(ctx context.Context, to *pgx.Conn, name, sql string) (prepared bool, err error) {
	if err := dropPrepared(ctx, to, name); err != nil {
		return false, err
	}
	_, err = to.Prepare(ctx, name, sql)
	if namesMissingObject(err) {
		return false, nil
	}
	return err == nil, err
}

// Declare is Prepare for the text of a PREPARE statement.
func Declare(ctx context.Context, to *pgx.Conn, name, sql string) error {
	if err := dropPrepared(ctx, to, name); err != nil {
		return err
	}
	err := run(ctx, to, sql)
	if namesMissingObject(err) {
		return nil
	}
	return err
}

// dropPrepared makes room, since the hook may have given the name to other SQL.
// The protocol allows closing a statement that does not exist.
func dropPrepared(ctx context.Context, to *pgx.Conn, name string) error {
	return to.Deallocate(ctx, name)
}

func namesMissingObject(err error) bool {
	code := sqlState(err)
	return code == pgerrcode.InvalidSchemaName || pgerrcode.IsSyntaxErrororAccessRuleViolation(code)
}
