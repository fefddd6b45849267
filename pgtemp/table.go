package pgtemp

import (
	"context"
	"iter"
	"runtime"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Table is a lease on a temp table. Release, Err, Name, SQL and Identifier are safe
// to call from any goroutine; all else uses the connection.
type Table struct {
	lease *session.Lease
	// handle is the way to the connection inside a callback or through database/sql, and nil elsewhere.
	handle  *handle
	cleanup runtime.Cleanup
}

// SQL returns the name to write in statements, such as pg_temp.t_N_l17. It belongs to
// this lease alone: the wrapper turns it into the table's name while the lease is live,
// and refuses it afterwards. Like any name, it means nothing inside a string literal.
//
// Inside With or BeginTxFunc on a handle that pgtemp cannot watch, it is the table's real name.
func (t *Table) SQL() string { return t.lease.SQL() }

// Identifier is SQL in the form that CopyFrom takes.
func (t *Table) Identifier() pgx.Identifier { return t.lease.Identifier() }

// Name returns the table's real name, t_N, for logs.
func (t *Table) Name() string { return t.lease.TableName() }

// Err is nil while the lease is live. After that it matches ErrReleased, ErrLost or both.
func (t *Table) Err() error { return t.lease.Err() }

// Release ends the lease. It sends nothing and never blocks on the connection. Calling
// it again, however late, changes nothing. A statement that is under way finishes on
// intact rows.
func (t *Table) Release() {
	t.cleanup.Stop()
	t.lease.Release()
}

// Analyze renews the planner's statistics. Loading and appending do that themselves;
// call it after filling or changing the table with SQL of your own.
func (t *Table) Analyze(ctx context.Context) error {
	return t.use(ctx, func() error { return t.lease.Analyze(ctx) })
}

func (t *Table) use(ctx context.Context, fn func() error) error {
	defer runtime.KeepAlive(t)
	if err := t.lease.Ended(); err != nil {
		return err // and the connection may be someone else's by now
	}
	if t.handle != nil {
		return markTimeout(ctx, t.handle.do(ctx, func(*session.Session) error { return fn() }))
	}
	return markTimeout(ctx, fn())
}

func (t *Table) append(ctx context.Context, rows rowset.Source) error {
	return t.use(ctx, func() error { return t.lease.Append(ctx, rows) })
}

// Append adds rows to a lease, all or none. Fields are matched to columns by name, and
// columns without a field are NULL.
func Append[T any](ctx context.Context, t *Table, rows []T) error {
	return t.append(ctx, rowset.Slice(rows))
}

// AppendSeq is Append for a stream, which is read once, in constant memory.
func AppendSeq[T any](ctx context.Context, t *Table, rows iter.Seq2[T, error]) error {
	return t.append(ctx, rowset.Seq(rows))
}

// AppendFrom is Append for a pgx source that has a value for each column, in order.
func AppendFrom(ctx context.Context, t *Table, rows pgx.CopyFromSource) error {
	var columns []rowset.Column
	for _, name := range t.lease.Columns() {
		columns = append(columns, rowset.Column{Name: name})
	}
	return t.append(ctx, rowset.Copy(columns, rows))
}
