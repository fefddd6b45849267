// Package migrate reads a backend's state, names what cannot move, and applies the rest
// to another backend. It knows nothing of leases.
//
// A [Tracker] follows a connection's SQL, because a dead backend cannot be asked for its
// settings and a live one cannot list the custom ones. A move is then:
//
//  1. [CheckObstacles], if the old backend is alive, and [Tracker.CheckUnattended] if nobody asked for the move.
//  2. [Tracker.CopySettings], or [Tracker.RecoverSettings] if it is dead.
//  3. [CopyTable] for each table.
//  4. [Prepare] and [Declare] for each prepared statement.
//
// Every call needs its connections outside a transaction, and leaves them so. None
// changes the old backend, so after a failure the caller only has to close the new one.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// ErrRefused is matched by every error that names something that cannot move. The text
// of such an error holds names, and never the value of a row or a setting.
var ErrRefused = errors.New("pgtemp: cannot restart")

// refuseHeld returns the refusal for what the session holds, or nil if that is nothing.
func refuseHeld(held []string) error {
	if len(held) == 0 {
		return nil
	}
	return fmt.Errorf("%w: the session holds %s", ErrRefused, strings.Join(held, ", "))
}

// sqlState returns the code of the server's error, or "" for any other error.
func sqlState(err error) string { return pipeline.ServerError(err).Code }

// forEachRow runs a query that stays out of pgx's caches. It scans each row into dest and calls fn.
func forEachRow(ctx context.Context, conn *pgx.Conn, sql string, args, dest []any, fn func()) error {
	rows, err := conn.Query(ctx, pipeline.For(conn).OnPrimary(sql), append([]any{pgx.QueryExecModeExec}, args...)...)
	if err != nil {
		return err
	}
	_, err = pgx.ForEachRow(rows, dest, func() error {
		fn()
		return nil
	})
	return err
}

// queryStrings returns the one column of a query's rows.
func queryStrings(ctx context.Context, conn *pgx.Conn, sql string, args ...any) ([]string, error) {
	var all []string
	var one string
	err := forEachRow(ctx, conn, sql, args, []any{&one}, func() { all = append(all, one) })
	return all, err
}

// run sends statements as one simple query, which pgx itself refuses under some settings.
func run(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	return conn.PgConn().Exec(ctx, strings.Join(statements, ";\n")).Close()
}

// portableSQL lasts until the transaction ends. It makes the server print values in a form
// that it reads back exactly, and lifts the limits that the user set for their own statements.
// A SQL_ASCII database may hold bytes that are not valid in UTF8.
const portableSQL = `SELECT count(set_config(name, value, true)) FROM (VALUES
  ('statement_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'),
  ('client_encoding', CASE current_setting('server_encoding') WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END),
  ('extra_float_digits', '3'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'),
  ('array_nulls', 'on'), ('xmloption', 'content'), ('standard_conforming_strings', 'on')
) wanted(name, value) WHERE current_setting(name, true) IS NOT NULL`

// inTransaction calls fn in a transaction that begins with portableSQL and then setup, and
// rolls back unless fn commits. pgx's own Begin would close the connection when ctx ends.
func inTransaction(ctx context.Context, conn *pgx.Conn, begin, setup string, fn func() error) error {
	err := run(ctx, conn, begin, portableSQL, setup)
	if err == nil {
		err = fn()
	}
	if conn.IsClosed() || conn.PgConn().TxStatus() == 'I' {
		return err
	}
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	return errors.Join(err, run(ctx, conn, "ROLLBACK"))
}

// beginRead overrides a default under which a transaction could wait for a snapshot.
const beginRead = "BEGIN ISOLATION LEVEL READ COMMITTED"
