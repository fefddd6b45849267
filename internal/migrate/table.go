package migrate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"
)

// definition is what it takes to make a table again. It comes from the catalog, because
// the table's user may have added columns, constraints and indexes.
type definition struct {
	becomeOwner string // empty if the session user may not
	rowSecurity bool
	format      string // for COPY
	create      string
	afterRows   []string
}

const definitionSQL = `WITH col AS (SELECT * FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped)
SELECT
  CASE WHEN pg_has_role(session_user, relowner, 'MEMBER') THEN format('SET LOCAL ROLE %I', pg_get_userbyid(relowner)) ELSE '' END,
  relrowsecurity,
  (SELECT CASE WHEN bool_and(t.typsend <> 0 AND coalesce(e.typsend <> 0, true)) THEN 'binary' ELSE 'text' END
    FROM col JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_type e ON e.oid = t.typelem),
  (SELECT format('CREATE TEMP TABLE %s (%s)', $1::text, string_agg(concat_ws(' ',
      quote_ident(attname), format_type(atttypid, atttypmod), 'COLLATE ' || nullif(attcollation, 0)::regcollation,
      CASE attgenerated WHEN '' THEN 'DEFAULT ' || pg_get_expr(adbin, adrelid)
        ELSE format('GENERATED ALWAYS AS (%s) %s', pg_get_expr(adbin, adrelid), CASE attgenerated WHEN 's' THEN 'STORED' END) END,
      CASE WHEN attnotnull THEN 'NOT NULL' END), ', ' ORDER BY attnum))
    FROM col LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum),
  ARRAY(
    SELECT format('ALTER TABLE %s ALTER %I SET STATISTICS %s', $1::text, attname, attstattarget) FROM col WHERE attstattarget >= 0
    UNION ALL SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', $1::text, conname, pg_get_constraintdef(k.oid))
      FROM pg_constraint k WHERE conrelid = c.oid AND contype <> 'n'
    UNION ALL SELECT replace(pg_get_indexdef(indexrelid), format(' ON %s.', relnamespace::regnamespace), ' ON pg_temp.')
      FROM pg_index WHERE indrelid = c.oid AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid))
FROM pg_class c WHERE c.oid = $1::text::regclass`

func readDefinition(ctx context.Context, conn *pgx.Conn, table string) (definition, error) {
	var d definition
	// The owner's search path may differ from the current role's, so every name gets its schema.
	err := inTransaction(ctx, conn, beginRead, "SET LOCAL search_path = pg_catalog", func() error {
		row := conn.QueryRow(ctx, definitionSQL, pgx.QueryExecModeExec, table)
		return row.Scan(&d.becomeOwner, &d.rowSecurity, &d.format, &d.create, &d.afterRows)
	})
	return d, err
}

// CopyTable makes the temp table with the given bare name on the new backend, and streams
// its rows there in constant memory. It then runs the claim statements, and ANALYZE.
//
// All of this runs as the table's owner. If the session user cannot become that role, a table
// with row-level security is refused, and any other is copied by the current role.
func CopyTable(ctx context.Context, from, to *pgx.Conn, name string, claim []string) error {
	table := pgx.Identifier{"pg_temp", name}.Sanitize()
	d, err := readDefinition(ctx, from, table)
	if err != nil {
		return err
	}
	if d.rowSecurity && d.becomeOwner == "" {
		return fmt.Errorf("%w: the session user cannot become the owner of table %s; release it, or go back to the user that made it", ErrRefused, name)
	}
	// A commit that touches only temp tables need not wait for the disk.
	setup := "SET LOCAL synchronous_commit = off; " + d.becomeOwner
	return inTransaction(ctx, to, "BEGIN READ WRITE", setup, func() error {
		if err := run(ctx, to, d.create); err != nil {
			return err
		}
		if err := copyRows(ctx, from, to, table, d); err != nil {
			return err
		}
		return run(ctx, to, slices.Concat(d.afterRows, claim, []string{"ANALYZE " + table, "COMMIT"})...)
	})
}

// chunkSize fits within the 64 kB that pgconn sends at a time.
const chunkSize = 56 << 10

// errSourceFailed is all that the new backend, and so the server's log, hears of the cause.
var errSourceFailed = errors.New("pgtemp: reading the old table failed")

func copyRows(ctx context.Context, from, to *pgx.Conn, table string, d definition) error {
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		_, err := to.PgConn().CopyFrom(ctx, reader, "COPY "+table+" FROM STDIN (FORMAT "+d.format+")")
		reader.Close()
		written <- err
	}()

	// With row_security off, a policy that would hide rows gives an error instead.
	sql := portableSQL + "; SET LOCAL row_security = off; " + d.becomeOwner + "; COPY " + table + " TO STDOUT (FORMAT " + d.format + ")"
	buffer := bufio.NewWriterSize(writer, chunkSize)
	if _, err := from.PgConn().CopyTo(ctx, ignoreErrors{buffer}, sql); err != nil {
		writer.CloseWithError(errSourceFailed)
		<-written
		return err
	}
	flushErr := buffer.Flush()
	writer.Close()
	if err := <-written; err != nil {
		return err
	}
	return flushErr
}

// ignoreErrors lets a COPY TO run to its end after the writer has failed, because pgconn
// would close the old connection. The bufio.Writer reports the failure when flushed.
type ignoreErrors struct{ buffer *bufio.Writer }

func (w ignoreErrors) Write(data []byte) (int, error) {
	_, _ = w.buffer.Write(data)
	return len(data), nil
}
