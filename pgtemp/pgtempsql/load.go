package pgtempsql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// Load is pgtemp.Load. db is a *sql.Tx or a *sql.Conn of a database from Open, or an ORM's
// handle on one.
//
// A lease taken in a transaction ends with it at the latest. Any other must be released before
// its connection is closed. A Refill may append to the table that it is given, but must not use db.
func Load[T any](ctx context.Context, db DB, rows []T, opts ...pgtemp.Option) (*pgtemp.Table, error) {
	handle, err := lentForLease(ctx, db, caller())
	if err != nil {
		return nil, err
	}
	return pgtemp.Load(ctx, handle, rows, opts...)
}

// LoadSeq is Load for a stream, which must not use db.
func LoadSeq[T any](ctx context.Context, db DB, rows iter.Seq2[T, error], opts ...pgtemp.Option) (*pgtemp.Table, error) {
	handle, err := lentForLease(ctx, db, caller())
	if err != nil {
		return nil, err
	}
	return pgtemp.LoadSeq(ctx, handle, rows, opts...)
}

// LoadFrom is LoadSeq for a pgx source, whose rows have a value for each of the columns.
func LoadFrom(ctx context.Context, db DB, columns []pgtemp.Column, rows pgx.CopyFromSource, opts ...pgtemp.Option) (*pgtemp.Table, error) {
	handle, err := lentForLease(ctx, db, caller())
	if err != nil {
		return nil, err
	}
	return pgtemp.LoadFrom(ctx, handle, columns, rows, opts...)
}

// LoadQuery is Load for the result of a query, as in pgtemp.LoadQuery. The query goes straight
// to the driver, so its parameters are $1, $2 and so on, whatever the ORM.
func LoadQuery(ctx context.Context, db DB, query string, args []any, opts ...pgtemp.Option) (*pgtemp.Table, error) {
	handle, err := lentForLease(ctx, db, caller())
	if err != nil {
		return nil, err
	}
	return pgtemp.LoadQuery(ctx, handle, query, positional(args), opts...)
}

// positional takes the names off arguments, since the driver goes by position.
func positional(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		named, ok := arg.(sql.NamedArg)
		if ok {
			args[i] = named.Value
		}
	}
	return args
}

// Create is Load for an empty table with the given columns.
func Create(ctx context.Context, db DB, columns []pgtemp.Column, opts ...pgtemp.Option) (*pgtemp.Table, error) {
	handle, err := lentForLease(ctx, db, caller())
	if err != nil {
		return nil, err
	}
	return pgtemp.Create(ctx, handle, columns, opts...)
}

// lentForLease is lent for a lease that outlasts the call. db must be on our driver, and keep
// its connection. An ORM's type may hide a pool, so the test is whether the connection goes back.
func lentForLease(ctx context.Context, db DB, site uintptr) (*lend.Conn, error) {
	var held *conn
	var returns uint64
	err := borrow(ctx, db, func(_ *pgx.Conn, ours *conn) error {
		if ours == nil {
			return errUnwatched
		}
		held = ours
		returns = ours.returns.Load()
		return nil
	})
	if err != nil {
		return nil, err
	}
	if held.returns.Load() != returns {
		return nil, fmt.Errorf("pgtemp: a lease needs one connection, and this %T is a pool; "+
			"use With or BeginTxFunc, or pass a *sql.Tx or a *sql.Conn", db)
	}
	return lent(db, site), nil
}

var errUnwatched = errors.New("pgtemp: Load and its siblings need a database from pgtempsql.Open; on pgx's own driver, use With or WithTx")
