package pgtemp

import (
	"context"
	"fmt"
	"iter"
	"runtime"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Column is a column of a shape built at run time.
type Column struct {
	Name string
	// Type is spelled as in SQL, such as "bigint" or "numeric(10,2)[]".
	Type string
}

func rowsetColumns(columns []Column) []rowset.Column {
	converted := make([]rowset.Column, len(columns))
	for i, c := range columns {
		converted[i] = rowset.Column{Name: c.Name, Type: c.Type}
	}
	return converted
}

// Load leases a table that holds exactly the given rows. db is a *Conn, or a pgx.Tx from
// its Begin, from With or from BeginTxFunc.
//
// A lease taken in a transaction is lost if that rolls back, and outlives it if it
// commits. A load that the server refuses aborts the transaction, as any statement does.
func Load[T any](ctx context.Context, db DB, rows []T, opts ...Option) (*Table, error) {
	return loadRows(ctx, db, rowset.Slice(rows), newRequest(caller(db), opts))
}

// LoadSeq is Load for a stream. It is read once, on the caller's goroutine and in
// constant memory, and must not use the same connection. Its first error fails the load.
func LoadSeq[T any](ctx context.Context, db DB, rows iter.Seq2[T, error], opts ...Option) (*Table, error) {
	return loadRows(ctx, db, rowset.Seq(rows), newRequest(caller(db), opts))
}

// LoadFrom is LoadSeq for a pgx source, whose rows have a value for each of the columns.
func LoadFrom(ctx context.Context, db DB, columns []Column, rows pgx.CopyFromSource, opts ...Option) (*Table, error) {
	return loadRows(ctx, db, rowset.Copy(rowsetColumns(columns), rows), newRequest(caller(db), opts))
}

// LoadQuery leases a table that holds the result of a query, and has its columns. The
// rows never leave the server. The query may name other leases, and may be an INSERT,
// UPDATE or DELETE with RETURNING, or have those in its WITH clause. The columns keep
// the result's collations. To change a type, cast in the query.
//
// It refuses a type that embeds a *Conn, because the query would skip that type's methods.
func LoadQuery(ctx context.Context, db DB, sql string, args []any, opts ...Option) (*Table, error) {
	_, hasConn := db.(wrapper)
	_, isConn := db.(*Conn)
	if hasConn && !isConn {
		return nil, fmt.Errorf("pgtemp: LoadQuery would run its query around the methods of a %T; "+
			"call it inside BeginTxFunc, or pass the embedded *pgtemp.Conn", db)
	}
	req := newRequest(caller(db), opts)
	return load(ctx, db, req, func(c *Conn) (*session.Lease, error) {
		return c.s.LeaseQuery(ctx, req.Request, session.Query{SQL: sql, Args: args, Via: c.via, Edit: req.editColumns})
	})
}

// Create leases an empty table with the given columns.
func Create(ctx context.Context, db DB, columns []Column, opts ...Option) (*Table, error) {
	return loadRows(ctx, db, rowset.Empty(rowsetColumns(columns)), newRequest(caller(db), opts))
}

func loadRows(ctx context.Context, db DB, rows rowset.Source, req *request) (*Table, error) {
	req.setRows(rows)
	return load(ctx, db, req, func(c *Conn) (*session.Lease, error) { return c.s.Lease(ctx, req.Request) })
}

// load finishes the request, and calls lease with the connection behind db.
func load(ctx context.Context, db DB, req *request, lease func(*Conn) (*session.Lease, error)) (*Table, error) {
	if lent, ok := db.(*lend.Conn); ok {
		return loadLent(ctx, lent, req, lease)
	}
	conn, sc, err := leaseTarget(db)
	if err != nil {
		return nil, err
	}
	var h *handle
	if sc != nil {
		h = sc.handle
		req.Scope = sc.leases
	} else if req.Name != "" && conn.mayBeLent {
		return nil, fmt.Errorf("%w: after Wrap, a pool could lend the connection on with the table %q still there; "+
			"take a Named lease in With or BeginTxFunc, or on a Conn from Acquire or Connect", ErrUnavailable, req.Name)
	}
	if refill := req.refill; refill != nil {
		// The refill gets a Table of its own, so that the caller's can be collected.
		req.Refill = func(ctx context.Context, l *session.Lease) error { return refill(ctx, &Table{lease: l, handle: h}) }
	}
	l, err := lease(conn)
	if err != nil {
		return nil, markTimeout(ctx, err)
	}
	t := &Table{lease: l, handle: h}
	if sc == nil {
		t.cleanup = runtime.AddCleanup(t, (*session.Lease).Abandon, l)
	}
	return t, nil
}

// leaseTarget returns the connection that a lease on db belongs to and, inside a callback,
// the scope that ends it.
func leaseTarget(db DB) (conn *Conn, sc *scope, err error) {
	switch db := db.(type) {
	case *tx:
		return db.conn, db.scope, db.check()
	case wrapper:
		err = catchNil(db, func() error {
			conn = db.wrapped()
			if conn.s == nil {
				return noConnection(db)
			}
			return conn.check()
		})
		return conn, nil, err
	default:
		return nil, nil, fmt.Errorf("pgtemp: Load and its siblings cannot take a %T; use With or BeginTxFunc, "+
			"or a *pgtemp.Conn: from Acquire for a pool, and from Connect or Wrap otherwise", db)
	}
}
