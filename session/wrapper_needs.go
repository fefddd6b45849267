package session

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// Begin opens a scope that has no first lease. It sends sql to begin a transaction,
// unless one is open. Close must follow, even after an error.
func (sc *Scope) Begin(ctx context.Context, sql string) error {
	s := sc.s
	err := s.enter(ctx)
	if err == nil && s.status() == idle {
		_, err = s.Exec(ctx, sql)
		sc.own = s.status() != idle
	}
	if sc.exposed {
		s.Blur()
	}
	return err
}

// CopyFromOn is CopyFrom, sent by the method of a transaction on the session's connection.
func (s *Session) CopyFromOn(ctx context.Context, tx pgx.Tx, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if len(table) == 1 && strings.HasPrefix(table[0], "pg_temp.t_") {
		table = strings.SplitN(table[0], ".", 2) // a lease's SQL
	}
	var st Statement
	if err := s.Start(ctx, &st); err != nil {
		return 0, err
	}
	if _, err := s.add(ctx, &st, "COPY "+table.Sanitize(), nil); err != nil {
		return 0, err
	}
	if len(st.leases) > 0 {
		table = pgx.Identifier{"pg_temp", st.leases[0].Table().Name()}
	}
	n, err := tx.CopyFrom(ctx, table, columns, heeding{rows, ctx})
	return n, s.Finish(ctx, &st, err)
}

// PrepareOn is Prepare, sent by the method of a transaction on the session's connection.
func (s *Session) PrepareOn(ctx context.Context, tx pgx.Tx, name, sql string) (*pgconn.StatementDescription, error) {
	var st Statement
	if err := s.Start(ctx, &st); err != nil {
		return nil, err
	}
	text, err := s.rewrite(ctx, &st, sql)
	if err != nil {
		return nil, err
	}
	keep := name != ""
	if name == sql && text != sql {
		name, keep = text, false // its only handle is the stamped text, which is checked anyway
	}
	if old, ok := s.prepared[name]; ok && old.text != old.sql && old.text != text {
		// The same name for the next lease is what a loop would write.
		if err := s.Deallocate(ctx, name); err != nil {
			return nil, err
		}
	}
	description, err := tx.Prepare(ctx, name, text)
	if err != nil {
		return nil, s.observe(ctx, err, st.leases...)
	}
	if keep {
		p := prepared{sql, text, make(map[*Lease]*table)}
		s.prepared[name] = p
		for _, l := range st.leases {
			p.holds[l] = l.Table()
			l.Table().Retire() // EXECUTE could reach the statement around the wrapper
		}
	}
	shown := *description
	shown.SQL = sql
	return &shown, nil
}

// LeaseQueryOn is LeaseQuery, with the query sent by the Exec of a transaction on the session's connection.
func (s *Session) LeaseQueryOn(ctx context.Context, tx pgx.Tx, req *Request, sql string, args []any) (*Lease, error) {
	if err := s.admit(ctx, req); err != nil {
		return nil, err
	}
	defer s.hold()()
	statements := sqltext.Scan(sql, s.backslashes())
	if len(statements) != 1 {
		return nil, fmt.Errorf("pgtemp: a lease needs one query, not %d", len(statements))
	}
	sql = sql[statements[0].Start:statements[0].End]
	mode, rewriter, args := splitArgs(args)
	var err error
	if rewriter != nil {
		if sql, args, err = rewriter.RewriteQuery(ctx, s.conn, sql, args); err != nil {
			return nil, err
		}
	}
	if mode != 0 {
		args = append([]any{mode}, args...)
	}
	if req.layout, err = s.resultLayout(ctx, &req.Spec, sql, args); err != nil {
		return nil, err
	}

	h := handout{Session: s, req: req, deferred: true}
	defer h.withdraw()
	if err := h.load(ctx, req.layout); err != nil {
		return nil, err
	}
	t := h.lease.Table()
	var tag pgconn.CommandTag
	err = s.Run(ctx, sqltext.InsertResult(sql, qualified(t.Name()), s.backslashes()), args, func(text string) (err error) {
		tag, err = tx.Exec(ctx, text, args...)
		return err
	})
	if err != nil {
		return nil, h.explain(err)
	}
	// The query may have committed a change whose only record is the table, so nothing
	// that leaves the rows in place may now fail the lease.
	ctx, cancel := Detach(ctx)
	defer cancel()
	if err = s.fly(ctx, flight{body: s.analyzing(t)}); err != nil && (s.status() == aborted || h.lease.Err() != nil) {
		return nil, h.explain(err)
	}
	s.filled(h.lease, size{rows: int(tag.RowsAffected())}, err == nil)
	return h.grant(), nil
}
