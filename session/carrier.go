package session

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// canCarry reports whether there may be work of ours, and the statement can take it along:
// pending loads, or the check of a token. It must be a statement that uses a lease. Any other
// text may be a name that only pgx knows, and outside a transaction a load shares its fate.
func (st *Statement) canCarry(sql string, args []any) bool {
	s := st.session
	hasLoads := len(s.loader.pending) > 0
	if !hasLoads && !s.tracker.shouldCheckTokens() || st.via != nil {
		return false
	}
	_, isPrepared := s.rewriter.prepared[sql]
	return !isPrepared && sqltext.OneQuery(sql) && strings.Contains(sql, "pg_temp") &&
		s.backend.wire.CanCarry(args) && (!hasLoads || s.loader.canCarryPending())
}

// Carries reports whether work of ours is waiting to go with the statement, so that only
// Sender's Exec, Query or QueryRow may send it.
func (st *Statement) Carries() bool {
	return st.carried != "" && (len(st.session.loader.pending) > 0 || len(st.script.unchecked) > 0)
}

// SendAlone does the work that the statement would carry, so that it can go over the bare
// connection. It returns the text to send in place of Add's, since a table may have been replaced.
func (st *Statement) SendAlone() (string, error) { return st.session.sendLoadsFor(st.ctx, st.carried) }

func (s *Session) sendLoadsFor(ctx context.Context, sql string) (text string, err error) {
	if err := s.loader.sendPending(ctx); err != nil {
		return "", err
	}
	return s.withTableNames(ctx, sql)
}

// carrier sends a statement of the user's with the pending loads in front of it.
type carrier struct {
	Sender
	session   *Session
	sql       string   // with its lease names
	unchecked []*Lease // whose tokens are to be checked first
	isExec    bool
}

func (c *carrier) Exec(ctx context.Context, text string, args ...any) (pgconn.CommandTag, error) {
	c.isExec = true
	rows, _ := c.Query(ctx, text, args...)
	rows.Close()
	return rows.CommandTag(), rows.Err()
}

func (c *carrier) QueryRow(ctx context.Context, text string, args ...any) pgx.Row {
	rows, _ := c.Query(ctx, text, args...)
	return pipeline.FirstRow{Rows: rows}
}

func (c *carrier) Query(ctx context.Context, text string, args ...any) (pgx.Rows, error) {
	ctx, traceEnd := c.session.backend.wire.TraceQuery(ctx, text, args)
	rows, err := c.send(ctx, text, args)
	if err != nil {
		traceEnd(pgconn.CommandTag{}, err)
		return pipeline.FailedRows(err), err
	}
	rows.OnClose = func() { traceEnd(rows.CommandTag(), rows.Err()) }
	if rows.Closed() {
		rows.OnClose()
	}
	return rows, nil
}

func (c *carrier) send(ctx context.Context, text string, args []any) (*pipeline.Rows, error) {
	wire := c.session.backend.wire
	query, err := wire.NewUserQuery(ctx, text, args, c.isExec)
	if err != nil {
		return nil, err
	}
	rows, err := c.sendWithLoads(ctx, query)
	if !errors.Is(err, pipeline.ErrNotSent) {
		return rows, err
	}

	// The statement is yet to be prepared, or its leases failed a check. It has not run, so this is no replay.
	_ = c.session.registry.observe(ctx, err) // it may show that a table has died
	if notBloated.Failed(err) {
		c.session.loader.noteBloat()
	}
	newText, err := c.session.sendLoadsFor(ctx, c.sql)
	if err == nil && newText != text { // a table was replaced
		query, err = wire.NewUserQuery(ctx, newText, args, c.isExec)
	}
	if err != nil {
		return nil, err
	}
	return c.sendAlone(ctx, query)
}

// sendWithLoads takes one round trip. If the statement fails outside a transaction, it takes
// the loads with it, and they stay pending.
func (c *carrier) sendWithLoads(ctx context.Context, query pipeline.UserQuery) (*pipeline.Rows, error) {
	loader, wire := c.session.loader, c.session.backend.wire
	batch, err := loader.pendingBatch(ctx)
	if err != nil {
		return nil, err
	}
	for _, l := range c.unchecked {
		batch.Guarded = append(batch.Guarded, assertToken(l))
	}
	return wire.Carry(ctx, batch, query, func(kept bool) {
		if kept && !wire.Closed() {
			loader.pendingSent(ctx)
		}
	})
}

func (c *carrier) sendAlone(ctx context.Context, query pipeline.UserQuery) (*pipeline.Rows, error) {
	wire := c.session.backend.wire
	// Preparing may fill the cache, which then starts again.
	for !wire.IsReady(query) {
		if err := wire.Prepare(ctx, query.SQL, false); err != nil {
			return nil, err
		}
	}
	return wire.Carry(ctx, pipeline.Batch{}, query, func(bool) {})
}
