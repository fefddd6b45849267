package migrate

import (
	"context"
	"fmt"
	"maps"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
)

// codeSQL returns the server's own text of all the code that users and extensions have stored.
// OIDs below 16384 are PostgreSQL's. Other backends' temp objects cannot run in this one.
// The last column is true of a language in which SQL need not be written out.
const codeSQL = `WITH rel AS (SELECT oid FROM pg_class WHERE oid >= 16384 AND NOT pg_is_other_temp_schema(relnamespace))
SELECT 'function ' || proname, concat_ws(' ; ', prosrc, pg_get_function_sqlbody(p.oid), pg_get_expr(proargdefaults, 0)),
    lanname NOT IN ('sql', 'plpgsql', 'c', 'internal')
  FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.oid >= 16384 AND NOT pg_is_other_temp_schema(pronamespace)
UNION ALL SELECT 'policy ' || polname, concat_ws(' ; ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)), false
  FROM pg_policy WHERE polrelid IN (TABLE rel)
UNION ALL SELECT 'the view or rule ' || ev_class::regclass, concat(pg_get_ruledef(oid)), false
  FROM pg_rewrite WHERE ev_class IN (TABLE rel)
UNION ALL SELECT 'a default of ' || adrelid::regclass, concat(pg_get_expr(adbin, adrelid)), false
  FROM pg_attrdef WHERE adrelid IN (TABLE rel)
UNION ALL SELECT 'constraint ' || conname, concat(pg_get_expr(conbin, conrelid)), false
  FROM pg_constraint WHERE oid >= 16384 AND contype = 'c' AND conislocal AND (conrelid = 0 OR conrelid IN (TABLE rel))
UNION ALL SELECT 'trigger ' || tgname, concat(pg_get_triggerdef(oid)), false
  FROM pg_trigger WHERE NOT tgisinternal AND tgparentid = 0 AND tgrelid IN (TABLE rel)
UNION ALL SELECT 'domain ' || typname, typdefault, false
  FROM pg_type WHERE oid >= 16384 AND typdefault IS NOT NULL`

// To print an expression, the server locks its tables. The wait is shorter than the default
// deadlock_timeout, so that a migration is not chosen as the victim of a deadlock with us.
// The session user may be allowed catalogs that the current role is not.
const codeSetupSQL = "SET LOCAL lock_timeout = '250ms'; SET LOCAL ROLE NONE; SET LOCAL search_path = pg_catalog; SET LOCAL jit = off"

// codeAttempts gives a migration time to end. Reading also fails if an object is dropped meanwhile.
const codeAttempts = 8

// unreadableError means that the server would not give the text of its code.
type unreadableError struct{ sqlState string }

func (e *unreadableError) Error() string {
	reason := "SQLSTATE " + e.sqlState
	switch e.sqlState {
	case pgerrcode.LockNotAvailable:
		reason = "a table is locked; try again later"
	case pgerrcode.InsufficientPrivilege:
		reason = "the session user may not read the catalogs"
	}
	return fmt.Sprintf("the functions, policies and views of the database cannot be read (%s)", reason)
}

// withStoredCode returns a copy of known, with the facts of the database's code added.
func withStoredCode(ctx context.Context, conn *pgx.Conn, known codeFacts) (codeFacts, error) {
	for attempt := 1; ; attempt++ {
		facts := known
		facts.mentioned = maps.Clone(known.mentioned)
		facts.setBy = maps.Clone(known.setBy)
		err := facts.readStored(ctx, conn)
		code := sqlState(err)
		if code == "" || ctx.Err() != nil || conn.IsClosed() {
			return facts, err
		}
		if code == pgerrcode.InsufficientPrivilege || attempt == codeAttempts {
			return facts, &unreadableError{code}
		}
	}
}

func (f *codeFacts) readStored(ctx context.Context, conn *pgx.Conn) error {
	return inTransaction(ctx, conn, beginRead, codeSetupSQL, func() error {
		var place, text string
		var opaque bool
		return forEachRow(ctx, conn, codeSQL, nil, []any{&place, &text, &opaque}, func() {
			f.read(place, text)
			if opaque {
				f.opaqueBy = place
			}
		})
	})
}
