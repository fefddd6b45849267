package pgtemp

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/session"
)

// run has the session check sql, and calls send with the text for the server.
func (c *Conn) run(ctx context.Context, sql string, args []any, send func(sender session.Sender, text string) error) error {
	if err := c.check(); err != nil {
		return err
	}
	return markTimeout(ctx, c.s.Run(ctx, c.via, sql, args, send))
}

// Exec is pgx's Exec.
func (c *Conn) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	var tag pgconn.CommandTag
	err := c.run(ctx, sql, args, func(sender session.Sender, text string) (err error) {
		tag, err = sender.Exec(ctx, text, args...)
		return err
	})
	return tag, err
}

// Query is pgx's Query.
func (c *Conn) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	r := new(queryRows)
	r.owner = &r.call
	text, err := r.call.start(ctx, c, sql, args)
	if err != nil {
		return failedRows(err), err
	}
	r.Rows, err = r.call.st.Sender().Query(ctx, text, args...)
	if err == nil {
		return r, nil
	}
	// Another package's Tx may return no rows with its error, or rows that do not report it.
	if r.Rows != nil {
		r.Rows.Close()
	}
	if r.Rows == nil || r.Rows.Err() == nil {
		r.Rows = failedRows(err)
	}
	r.Close()
	return r, r.err
}

// queryRows keeps a query to one allocation.
type queryRows struct {
	rows
	call call
}

// QueryRow is pgx's QueryRow.
func (c *Conn) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	r := new(row) // small enough to inline, which keeps this off the heap
	r.send(ctx, c, sql, args)
	return r
}

// CopyFrom is pgx's CopyFrom. To copy into a lease, pass its [Table.Identifier].
func (c *Conn) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (n int64, err error) {
	if err := c.check(); err != nil {
		return 0, err
	}
	n, err = c.s.CopyFrom(ctx, c.via, table, columns, rows)
	return n, markTimeout(ctx, err)
}

// Prepare is pgx's Prepare. A statement that names a lease ends with it, and its name
// may then be prepared again. Preparing it under a name retires the lease's table.
func (c *Conn) Prepare(ctx context.Context, name, sql string) (description *pgconn.StatementDescription, err error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	description, err = c.s.Prepare(ctx, c.via, name, sql)
	return description, markTimeout(ctx, err)
}

// Deallocate is pgx's Deallocate.
func (c *Conn) Deallocate(ctx context.Context, name string) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.s.Deallocate(ctx, name)
}

// DeallocateAll is pgx's DeallocateAll.
func (c *Conn) DeallocateAll(ctx context.Context) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.s.DeallocateAll(ctx)
}

// Ping is pgx's Ping.
func (c *Conn) Ping(ctx context.Context) error {
	return c.run(ctx, "", nil, func(session.Sender, string) error { return c.s.Conn().Ping(ctx) })
}

// WaitForNotification is pgx's WaitForNotification. Prefer it to the one on [Conn.Conn],
// which after Connect returns 5 seconds later than its context ends.
func (c *Conn) WaitForNotification(ctx context.Context) (*pgconn.Notification, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	return c.s.WaitForNotification(ctx)
}

// LoadType is pgx's LoadType.
func (c *Conn) LoadType(ctx context.Context, typeName string) (*pgtype.Type, error) {
	var loaded *pgtype.Type
	err := c.run(ctx, "", nil, func(session.Sender, string) (err error) {
		loaded, err = c.s.Conn().LoadType(ctx, typeName)
		return err
	})
	return loaded, err
}

// LoadTypes is pgx's LoadTypes.
func (c *Conn) LoadTypes(ctx context.Context, typeNames []string) ([]*pgtype.Type, error) {
	var loaded []*pgtype.Type
	err := c.run(ctx, "", nil, func(session.Sender, string) (err error) {
		loaded, err = c.s.Conn().LoadTypes(ctx, typeNames)
		return err
	})
	return loaded, err
}
