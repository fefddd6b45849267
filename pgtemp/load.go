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
// its Begin or from With.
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
func LoadQuery(ctx context.Context, db DB, sql string, args []any, opts ...Option) (*Table, error) {
	return load(ctx, db, newRequest(rowenc.Source{}, caller(db), opts),
		func(s *session.Session, ctx context.Context, req *session.Request) (*session.Lease, error) {
			return s.LeaseQuery(ctx, req, sql, args)
		})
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
	_, isConn := db.(wrapper)
	own, isTx := db.(*tx)
	if !isConn && !isTx {
		return nil, fmt.Errorf("pgtemp: cannot watch over a lease on a %T; use With, or a *pgtemp.Conn: "+
			"from Acquire for a pool, and from Connect or Wrap otherwise", db)
	}
	h, err := open(ctx, db)
	if err != nil {
		return nil, err
	}
	t := Table{s: h.s}
	if isTx && own.within != nil {
		t.via, req.Scope = own.within.handle, own.within.scope
	}
	if s, via, refill := t.s, t.via, req.refill; refill != nil {
		req.Refill = func(ctx context.Context, l *session.Lease) error {
			return refill(ctx, &Table{s: s, lease: l, via: via})
		}
	}
	if t.lease, err = lease(t.s, ctx, &req.Request); err != nil {
		return nil, err
	}
	if req.Scope == nil {
		t.cleanup = runtime.AddCleanup(&t, abandoned.report, abandoned{t.s, t.lease})
	}
	return &t, nil
}

// abandoned is what is left of a Table that was dropped without Release.
type abandoned struct {
	s     *session.Session
	lease *session.Lease
}

func (a abandoned) report() { a.s.Abandon(a.lease) }
