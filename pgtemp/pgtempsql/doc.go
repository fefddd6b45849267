// Package pgtempsql brings pgtemp to database/sql, and so to the ORMs built on it. Rows,
// options, results and errors are those of package pgtemp.
//
// Open the database with [Open] or [NewConnector]. That driver wraps pgx's and watches every
// statement, so all of pgtemp's guarantees hold, and [Load] works on a *sql.Tx or a *sql.Conn.
// It also sends long lists of parameters as arrays, which lifts PostgreSQL's limit of 65,535.
//
// The other helpers work on pgx's own driver too, package stdlib. pgtemp cannot watch SQL
// there. So a lease lives inside a callback, Table.SQL is the table's real name, and the call
// returns pgtemp.ErrLost if a rollback undid the load.
package pgtempsql
