// Package pgtempsql offers pgtemp's helpers on database/sql, and so on the ORMs built on
// it. The driver must be pgx's. Rows, options, results and errors are those of package pgtemp.
//
// pgtemp cannot watch SQL that goes through database/sql. So a lease lives inside a
// callback, Table.SQL is the table's real name, and the call returns pgtemp.ErrLost if a
// rollback undid the load.
package pgtempsql
