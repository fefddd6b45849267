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
	if err != nil && c.forgetIfDeallocated(err) && !b.EndsTx && c.Status() == before {
		return c.sendOnce(ctx, &b)
	}
	return err
}

// forgetIfDeallocated reports whether a DEALLOCATE or DISCARD ALL that we did not see has
// removed our prepared statements.
func (c *Conn) forgetIfDeallocated(err error) bool {
	deallocated := ServerError(err).Code == pgerrcode.InvalidSQLStatementName
	if deallocated {
		c.prepared.forgetAll()
	}
	return deallocated
}

// trip is a batch as it goes over the wire.
type trip struct {
	all          []Statement
	statusBefore byte
	inUsersTx    bool
	// guardStart and guardEnd bound the guarded statements, with their savepoint.
	guardStart, guardEnd int
}

func (c *Conn) newTrip(b *Batch) trip {
	t := trip{statusBefore: c.Status(), guardStart: len(b.Control)}
	t.inUsersTx = t.statusBefore != Idle && !b.EndsTx
	t.all, t.guardEnd = b.flatten(t.inUsersTx)
	return t
}

func (c *Conn) sendOnce(ctx context.Context, b *Batch) error {
	t := c.newTrip(b)
	traced, traceEnd := c.traceOwn(ctx, t.all)
	p := c.conn.PgConn().StartPipeline(traced)
	c.queue(p, &t)
	succeeded, err := c.read(p, t.all)
	closeErr := p.Close()
	if err == nil {
		err = closeErr
	}
	traceEnd(pgconn.CommandTag{}, err)
	if err != nil {
		return c.rollBackTrip(ctx, &t, succeeded, err)
	}
	return nil
}

// rollBackTrip undoes what a failed trip left open, and returns its error.
func (c *Conn) rollBackTrip(ctx context.Context, t *trip, succeeded int, err error) error {
	inGuard := t.guardStart <= succeeded && succeeded < t.guardEnd
	c.rollBackFailed(ctx, t.statusBefore, inGuard && t.inUsersTx && succeeded > 0)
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

// queue writes the statements to the pipeline.
//
// A prepared statement that has vanished must not abort the user's transaction. The guarded
// statements find that out harmlessly, for themselves and for all that were prepared after
// them. So an older one is prepared again, and with nothing guarded none is used.
func (c *Conn) queue(p *pgconn.Pipeline, t *trip) {
	c.prepared.closeForgotten(p)
	mayPrepare := c.Prepares && (!t.inUsersTx || t.guardEnd > 0)
	oldestSafe := 0
	if t.inUsersTx {
		oldestSafe = c.prepared.oldest(t.all[:t.guardEnd])
	}
	for i := range t.all {
		st := &t.all[i]
		switch {
		case st.onlyPrepare:
			c.prepared.add(p, st.SQL, st.SQL)
		case st.Described != nil:
			p.SendQueryStatement(st.Described, st.Args, st.Formats, nil)
		case !st.Prepare || !mayPrepare:
			p.SendQueryParams(c.OnPrimary(st.SQL), st.Args, nil, st.Formats, nil)
		default:
			prepared, ok := c.prepared.bySQL[st.SQL]
			if !ok || prepared.number < oldestSafe {
				prepared = c.prepared.add(p, st.SQL, c.OnPrimary(st.SQL))
			}
			prepared.send(p, st.Args, st.Formats)
		}
	}
}

// read sends what is queued, and returns how many of the statements succeeded.
func (c *Conn) read(p *pgconn.Pipeline, all []Statement) (succeeded int, err error) {
	defer c.prepared.forgetUnconfirmed()
	if err := p.Sync(); err != nil {
		return 0, err
	}
	c.prepared.closingSent()
	for succeeded < len(all) {
		result, err := p.GetResults()
		if err != nil {
			return succeeded, err
		}
		switch result := result.(type) {
		case *pgconn.StatementDescription:
			c.prepared.confirm(result)
			if all[succeeded].onlyPrepare {
				succeeded++
			}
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

// traceOwn shows the user's tracer a round trip of ours as one query without arguments.
func (c *Conn) traceOwn(ctx context.Context, all []Statement) (context.Context, func(pgconn.CommandTag, error)) {
	if c.tracer == nil || len(all) == 1 && all[0].onlyPrepare {
		return ctx, func(pgconn.CommandTag, error) {}
	}
	return c.TraceQuery(ctx, script(all), nil)
}
