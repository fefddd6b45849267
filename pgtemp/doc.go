// Package pgtemp makes PostgreSQL temp tables fast and safe to use from a server.
//
// It keeps a pool of temp tables on each connection and leases them out. A small
// warm load goes in the round trip of the next statement. The pool follows
// transactions and savepoints, replaces tables that die, and refuses SQL that was
// built from a lease which has ended.
//
// # One call
//
// Most jobs need no set-up. These helpers take any [DB]: a *pgxpool.Pool, a
// *pgxpool.Conn, a *pgx.Conn, a pgx.Tx, a [*Conn], or a type of your own whose Begin
// leads to one.
//
//   - [Query] and [Exec] run one statement against a slice, as if it were a table.
//   - [Insert], [Update], [Delete], [Upsert] and [Sync] write rows to a table. Each has a form for a stream.
//   - [With] gives a callback a table that holds a slice, and a transaction.
//   - [BeginTxFunc] gives a callback a transaction in which it can take any lease.
//
// Package pgtempsql has the same for database/sql and the ORMs on top of it.
//
// # Leases
//
// For a table that outlives a transaction, get a [Conn] from [Connect], [Wrap] or
// [Acquire]. It has pgx's verbs. [Load], [LoadSeq], [LoadFrom], [LoadQuery] and
// [Create] each return a [Table]:
//
//	t, err := pgtemp.Load(ctx, conn, keys)
//	if err != nil {
//		return err
//	}
//	defer t.Release()
//	rows, err := conn.Query(ctx, "SELECT name FROM "+t.SQL()+" k JOIN items USING (id)")
//
// # Rows and columns
//
// A row is a struct, a pointer to one, or a single value. Each exported field is a
// column, named by its db tag or else by its name in snake case; `db:"-"` leaves it
// out, and embedded structs are flattened. Single values make one column, "value"
// unless [As] names it. A column's type comes from a pgtemp tag or [Type]; or else from
// [Like], from the statement of a [Query], or from its Go type. No type has to be
// registered with pgx:
//
//	type line struct {
//		OrderID int64
//		State   string `pgtemp:"order_state"`
//		Price   string `db:"unit_price" pgtemp:"numeric(10,2)"`
//	}
//
// # Watching it work
//
// [Conn.Stats], [Conn.Leases] and a [Group] give figures for a connection or a pool.
// [Logger] and [OnEvent] report what happens as it does. A [LostError] says what
// took a lease's rows away.
package pgtemp
