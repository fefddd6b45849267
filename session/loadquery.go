package session

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// Query is a query of the user's whose result is to fill a lease.
type Query struct {
	SQL  string
	Args []any
	// Via, unless it is nil, sends the query. See [Session.Start].
	Via Sender
	// Edit, if set, may change the names and the types of the result's columns.
	Edit func(columns []rowset.Column) error
}

// LeaseQuery hands out a table that holds the result of a query. The request has no Rows.
func (s *Session) LeaseQuery(ctx context.Context, req Request, q Query) (*Lease, error) {
	req.Rows = rowset.Empty(nil)
	return s.lease(ctx, req, func(h *handout) error {
		if err := s.normalize(ctx, &q); err != nil {
			return err
		}
		text, err := s.withTableNames(ctx, q.SQL)
		if err != nil {
			return err
		}
		if result := s.knownResult(text, &q); result != nil {
			err := s.loadResult(ctx, h, &q, result)
			// A guarded statement fails before the query has run.
			if !errors.Is(err, pipeline.ErrInGuard) || s.backend.status() == pipeline.Aborted {
				return err
			}
			s.afterFailedCheck(result, err)
		}
		result, err := s.describeAndRemember(ctx, text, &q)
		if err != nil {
			return err
		}
		return s.loadResult(ctx, h, &q, result)
	})
}

// loadResult empties a table and runs the query into it, in one round trip if the table is warm.
func (s *Session) loadResult(ctx context.Context, h *handout, q *Query, result *queryResult) error {
	h.lease.layout = result.layout
	h.lease.request.Rows = rowset.Empty(result.columns)
	h.class = pool.Unsized
	h.size = guessSize(result.rows, result.layout)
	h.fromQuery = true
	h.resultCheck = result.check
	if !h.postpone() {
		if err := h.place(ctx); err != nil {
			return err
		}
	}
	// The lease name lets the table be replaced, if the check finds fault with it.
	insert := sqltext.InsertResult(q.SQL, "pg_temp."+h.lease.hold.Name(), s.backend.wire.Backslashes())
	tag, err := s.insertResult(ctx, q, insert)
	if err != nil {
		return h.explain(err)
	}
	result.rows = max(int(tag.RowsAffected()), 1)
	return h.analyzeResult(ctx, int(tag.RowsAffected()))
}

// insertResult runs the INSERT, prepared if that is safe. Exec prepares no statement without
// arguments, and so reads a literal such as 'today' afresh each time. Query prepares any.
func (s *Session) insertResult(ctx context.Context, q *Query, insert string) (tag pgconn.CommandTag, err error) {
	mayHaveLiteral := strings.ContainsAny(insert, "'$")
	if mayHaveLiteral || q.Via != nil {
		return s.Exec(ctx, q.Via, insert, q.Args...)
	}
	err = s.Run(ctx, q.Via, insert, q.Args, func(sender Sender, text string) error {
		rows, _ := sender.Query(ctx, text, q.Args...) // the rows report its error
		rows.Close()
		tag = rows.CommandTag()
		return rows.Err()
	})
	return tag, err
}

// analyzeResult follows a query that may have committed a change whose only record is the
// table. So nothing that leaves the rows in place may now fail the lease.
func (h *handout) analyzeResult(ctx context.Context, rows int) error {
	ld, t := h.loader, h.lease.table()
	h.lease.rows.Store(0)
	h.lease.noteAdded(guessSize(rows, h.lease.layout), false)
	if !hasStatistics(t) && rows <= pool.SmallRows && !t.Data.size.misestimates(rows, t.Data.size.pages) {
		return nil
	}
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	err := ld.registry.send(ctx, pipeline.Batch{Body: ld.backend.committing(ld.backend.analyze(t))})
	if err == nil {
		t.Data.analyzed(rows)
	} else if ld.backend.status() == pipeline.Aborted || h.lease.Err() != nil {
		return h.explain(err)
	}
	ld.addStatisticsIfLarge(ctx, t, rows)
	return nil
}

// withTableNames returns SQL with its lease names replaced, so that it is the same from lease to lease.
func (s *Session) withTableNames(ctx context.Context, sql string) (string, error) {
	st := Statement{ctx: ctx, session: s, script: script{onlyPrepared: true}}
	return st.add(sql, nil)
}

// normalize leaves one statement without its semicolon, and arguments without a rewriter.
func (s *Session) normalize(ctx context.Context, q *Query) (err error) {
	statements := sqltext.Scan(q.SQL, s.backend.wire.Backslashes())
	if len(statements) != 1 {
		return fmt.Errorf("pgtemp: a lease needs one query, not %d", len(statements))
	}
	q.SQL = q.SQL[statements[0].Start:statements[0].End]
	mode, rewriter, values := pipeline.SplitArgs(q.Args)
	q.Args = values
	if rewriter != nil {
		q.SQL, q.Args, err = rewriter.RewriteQuery(ctx, s.backend.conn, q.SQL, values)
	}
	if mode != 0 {
		q.Args = append([]any{mode}, q.Args...)
	}
	return err
}
