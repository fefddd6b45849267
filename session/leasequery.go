package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// LeaseQuery hands out a table that holds the result of a query of the user's.
func (s *Session) LeaseQuery(ctx context.Context, req *Request, sql string, args []any) (*Lease, error) {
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
	tag, err := s.Exec(ctx, sqltext.InsertResult(sql, qualified(t.Name()), s.backslashes()), args...)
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

// resultLayout describes a query without running it.
func (s *Session) resultLayout(ctx context.Context, spec *Spec, sql string, args []any) (*layout, error) {
	var st Statement
	text, err := s.rewrite(ctx, &st, sql)
	if err != nil {
		return nil, err
	}
	var description *pgconn.StatementDescription
	if description, err = s.conn.Prepare(ctx, "", noLoadBalance+text); err != nil {
		return nil, s.observe(ctx, err, st.leases...)
	}
	if len(description.Fields) == 0 {
		return nil, errors.New("pgtemp: the query returns no columns; a data change needs RETURNING")
	}
	for _, f := range description.Fields {
		spec.Columns = append(spec.Columns, Column{Name: f.Name})
	}
	fields, err := spec.fields(nil)
	if err == nil {
		err = validate(fields, spec)
	}
	types := make([]*colType, len(fields))
	for i := 0; err == nil && i < len(fields); i++ {
		if f := description.Fields[i]; fields[i].Type == "" {
			types[i], err = s.typeOf(ctx, f.DataTypeOID, f.TypeModifier)
		} else {
			delete(s.types.bySpelling, fields[i].Type) // this layout asserts nothing
			types[i], err = s.typeNamed(ctx, fields[i].Type)
		}
	}
	if err != nil {
		return nil, err
	}
	lay := s.newLayout(fields, types, spec)
	if err := s.deriveCollations(ctx, lay, sql, args); err != nil {
		return nil, err
	}
	return lay, nil
}
