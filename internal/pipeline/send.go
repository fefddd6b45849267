package pipeline

import (
	"context"
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Query sends one statement whose failure aborts no transaction.
func (c *Conn) Query(ctx context.Context, st Statement) error {
	return c.Send(ctx, Batch{Guarded: []Statement{st}})
}

// Send sends a batch and reads its results. After a failure it rolls back the
// savepoint or the transaction that the batch began.
func (c *Conn) Send(ctx context.Context, b Batch) error {
	before := c.Status()
	err := c.sendOnce(ctx, &b)
	if err == nil || ServerError(err).Code != pgerrcode.InvalidSQLStatementName {
		return err
	}
	// A DEALLOCATE or DISCARD ALL that we did not see has removed our prepared statements.
	c.prepared.forgetAll()
	if b.EndsTx || c.Status() != before {
		return err
	}
	return c.sendOnce(ctx, &b)
}

func (c *Conn) sendOnce(ctx context.Context, b *Batch) error {
	before := c.Status()
	inUsersTx := before != Idle && !b.EndsTx
	all, beforeBody := b.flatten(inUsersTx)
	for i := range all {
		all[i].SQL = c.OnPrimary(all[i].SQL)
	}

	traced := c.traceStart(ctx, all)
	p := c.conn.PgConn().StartPipeline(traced)
	c.queue(p, all, inUsersTx, beforeBody)
	succeeded, err := c.read(p, all)
	if closeErr := p.Close(); err == nil {
		err = closeErr
	}
	c.traceEnd(traced, err)

	if err == nil {
		return nil
	}
	inGuard := len(b.Guarded) > 0 && succeeded >= len(b.Control) && succeeded < beforeBody
	c.rollBackFailed(ctx, before, inGuard && inUsersTx && succeeded > 0)
	if inGuard {
		return guardError{err}
	}
	return err
}

// ErrInGuard matches the error of a batch that failed in a guarded statement.
var ErrInGuard = errors.New("pgtemp: a guarded statement failed")

type guardError struct{ error }

func (guardError) Is(target error) bool { return target == ErrInGuard }
func (e guardError) Unwrap() error      { return e.error }

var binaryFormat = []int16{pgx.BinaryFormatCode}

// queue writes the statements to the pipeline.
//
// A prepared statement that has vanished must not abort the user's transaction. The guarded
// statements find that out harmlessly, for themselves and for all that were prepared after
// them. So an older one is prepared again, and with nothing guarded none is used.
func (c *Conn) queue(p *pgconn.Pipeline, all []Statement, inUsersTx bool, beforeBody int) {
	c.prepared.closeForgotten(p)
	mayPrepare := c.Prepares && (!inUsersTx || beforeBody > 0)
	oldestSafe := 0
	if inUsersTx {
		oldestSafe = c.prepared.oldest(all[:beforeBody])
	}
	for i := range all {
		st := &all[i]
		var formats []int16
		if st.Binary {
			formats = binaryFormat
		}
		if st.Prepare && mayPrepare {
			p.SendQueryPrepared(c.prepared.name(p, st.SQL, oldestSafe), st.Args, formats, nil)
		} else {
			p.SendQueryParams(st.SQL, st.Args, nil, formats, nil)
		}
	}
}

// read sends what is queued, and returns how many of the statements succeeded.
func (c *Conn) read(p *pgconn.Pipeline, all []Statement) (succeeded int, err error) {
	defer c.prepared.forgetUnconfirmed()
	if err := p.Sync(); err != nil {
		return 0, err
	}
	for succeeded < len(all) {
		result, err := p.GetResults()
		if err != nil {
			return succeeded, err
		}
		switch result := result.(type) {
		case *pgconn.StatementDescription:
			c.prepared.confirm()
		case *pgconn.ResultReader:
			if err := c.readResult(&all[succeeded], result); err != nil {
				return succeeded, err
			}
			succeeded++
		}
	}
	return succeeded, nil
}

func (c *Conn) readResult(st *Statement, r *pgconn.ResultReader) error {
	for (st.Scan != nil || st.Row != nil) && r.NextRow() {
		if st.Scan != nil {
			if err := pgx.ScanRow(c.conn.TypeMap(), r.FieldDescriptions(), r.Values(), st.Scan...); err != nil {
				return err
			}
		}
		if st.Row != nil {
			st.Row()
		}
	}
	tag, err := r.Close()
	if err == nil && st.Done != nil {
		st.Done(r.FieldDescriptions(), tag)
	}
	return err
}

// rollBackFailed undoes what a failed batch left open.
func (c *Conn) rollBackFailed(ctx context.Context, before byte, inGuard bool) {
	switch {
	case c.Closed() || c.Status() == Idle:
	case before == Idle:
		c.rollBack(ctx, "ROLLBACK")
	case inGuard:
		c.rollBack(ctx, rollBackGuard)
	}
}

// RollBack ends a transaction that a batch has begun.
func (c *Conn) RollBack(ctx context.Context) { c.rollBack(ctx, "ROLLBACK") }

func (c *Conn) rollBack(ctx context.Context, sql string) {
	ctx, cancel := Detach(ctx)
	defer cancel()
	_ = c.conn.PgConn().Exec(ctx, sql).Close() // the status tells the caller how it went
}

// traceStart shows the user's tracer a round trip as one query without arguments.
func (c *Conn) traceStart(ctx context.Context, all []Statement) context.Context {
	if c.tracer == nil {
		return ctx
	}
	return c.tracer.TraceQueryStart(ctx, c.conn, pgx.TraceQueryStartData{SQL: script(all)})
}

func (c *Conn) traceEnd(ctx context.Context, err error) {
	if c.tracer != nil {
		c.tracer.TraceQueryEnd(ctx, c.conn, pgx.TraceQueryEndData{Err: err})
	}
}
