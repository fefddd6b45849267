package pgtemp

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Column is a column of a shape built at run time: a Name, and a Type as SQL spells
// it, such as "bigint" or "numeric(10,2)[]".
type Column = session.Column

// Load leases a table that holds exactly the given rows. db is a *Conn, or a pgx.Tx from
// its Begin, from With or from BeginTxFunc.
//
// A lease taken in a transaction is lost if that rolls back, and outlives it if it
// commits. A load that the server refuses aborts the transaction, as any statement does.
func Load[T any](ctx context.Context, db DB, rows []T, opts ...Option) (*Table, error) {
	return load(ctx, db, newRequest(rowenc.FromSlice(rows), caller(db), opts), (*session.Session).Lease)
}

// LoadSeq is Load for a stream. It is read once, on the caller's goroutine and in
// constant memory, and must not use the same connection. Its first error fails the load.
func LoadSeq[T any](ctx context.Context, db DB, rows iter.Seq2[T, error], opts ...Option) (*Table, error) {
	return load(ctx, db, newRequest(rowenc.FromSeq(rows), caller(db), opts), (*session.Session).Lease)
}

// LoadFrom is LoadSeq for a pgx source, whose rows have a value for each of the columns.
func LoadFrom(ctx context.Context, db DB, columns []Column, rows pgx.CopyFromSource, opts ...Option) (*Table, error) {
	return loadColumns(ctx, db, columns, newRequest(rowenc.FromCopy(rows, len(columns)), caller(db), opts))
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
	lease := func(s *session.Session, ctx context.Context, req *session.Request) (*session.Lease, error) {
		ours, ok := db.(*tx)
		if ok && ours.conn.via != nil {
			return s.LeaseQueryOn(ctx, ours.conn.via, req, sql, args)
		}
		return s.LeaseQuery(ctx, req, sql, args)
	}
	return load(ctx, db, newRequest(rowenc.Source{}, caller(db), opts), lease)
}

// Create leases an empty table with the given columns.
func Create(ctx context.Context, db DB, columns []Column, opts ...Option) (*Table, error) {
	return loadColumns(ctx, db, columns, newRequest(rowenc.Source{}, caller(db), opts))
}

func loadColumns(ctx context.Context, db DB, columns []Column, req *request) (*Table, error) {
	req.Columns = slices.Clone(columns)
	return load(ctx, db, req, (*session.Session).Lease)
}

// request is a session.Request, and the refill that has yet to be tied to a session.
type request struct {
	session.Request
	refill func(context.Context, *Table) error
}

func newRequest(rows rowenc.Source, owner pool.Owner, opts []Option) *request {
	req := &request{Request: session.Request{Rows: rows, Owner: owner}}
	for _, opt := range opts {
		opt(req)
	}
	return req
}

type leaseFunc func(*session.Session, context.Context, *session.Request) (*session.Lease, error)

func load(ctx context.Context, db DB, req *request, lease leaseFunc) (*Table, error) {
	s, sc, err := leaseTarget(db)
	if err != nil {
		return nil, err
	}
	t := &Table{s: s}
	if sc != nil {
		t.handle = sc.handle
		req.Scope = sc.leases
	}
	if req.refill != nil {
		req.Refill = bindRefill(req.refill, s, t.handle)
	}
	t.lease, err = lease(s, ctx, &req.Request)
	if err != nil {
		return nil, markTimeout(ctx, err)
	}
	if sc == nil {
		t.cleanup = runtime.AddCleanup(t, abandoned.report, abandoned{s, t.lease})
	}
	return t, nil
}

// bindRefill gives the refill a Table of its own, so that the caller's can be collected.
func bindRefill(refill func(context.Context, *Table) error, s *session.Session, h *handle) func(context.Context, *session.Lease) error {
	return func(ctx context.Context, l *session.Lease) error {
		return refill(ctx, &Table{s: s, lease: l, handle: h})
	}
}

// leaseTarget returns the session that a lease on db belongs to and, inside a callback,
// the scope that ends it.
func leaseTarget(db DB) (*session.Session, *scope, error) {
	switch db := db.(type) {
	case *tx:
		return db.conn.s, db.scope, db.check()
	case wrapper:
		var s *session.Session
		err := catchNil(db, func() error {
			c := db.wrapped()
			if c.s == nil {
				return noConnection(db)
			}
			s = c.s
			return c.check()
		})
		return s, nil, err
	default:
		return nil, nil, fmt.Errorf("pgtemp: Load and its siblings cannot take a %T; use With or BeginTxFunc, "+
			"or a *pgtemp.Conn: from Acquire for a pool, and from Connect or Wrap otherwise", db)
	}
}

// abandoned is what is left of a Table that was dropped without Release.
type abandoned struct {
	s     *session.Session
	lease *session.Lease
}

func (a abandoned) report() { a.s.Abandon(a.lease) }
