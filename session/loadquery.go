package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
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
		columns, layout, err := s.describe(ctx, &q)
		if err != nil {
			return err
		}
		h.lease.layout = layout
		h.lease.request.Rows = rowset.Empty(columns)
		if err := h.place(ctx, pool.Unsized, loadSize{}, nil); err != nil {
			return err
		}
		insert := sqltext.InsertResult(q.SQL, qualified(h.lease.TableName()), s.backend.wire.Backslashes())
		tag, err := s.Exec(ctx, q.Via, insert, q.Args...)
		if err != nil {
			return h.explain(err)
		}
		return h.analyzeResult(ctx, int(tag.RowsAffected()))
	})
}

// analyzeResult follows a query that may have committed a change whose only record is the
// table. So nothing that leaves the rows in place may now fail the lease.
func (h *handout) analyzeResult(ctx context.Context, rows int) error {
	ld, t := h.loader, h.lease.table()
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	err := ld.registry.send(ctx, pipeline.Batch{Body: ld.backend.committing(ld.backend.analyze(t))})
	if err != nil && (ld.backend.status() == pipeline.Aborted || h.lease.Err() != nil) {
		return h.explain(err)
	}
	h.lease.noteAdded(loadSize{rows: rows}, err == nil)
	ld.addStatisticsIfLarge(ctx, t, rows)
	return nil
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

// describe returns the columns of a query's result, without running it.
func (s *Session) describe(ctx context.Context, q *Query) ([]rowset.Column, *relation.Layout, error) {
	description, err := s.Prepare(ctx, nil, "", pipeline.NoLoadBalance+q.SQL)
	if err != nil {
		return nil, nil, err
	}
	if len(description.Fields) == 0 {
		return nil, nil, errors.New("pgtemp: the query returns no columns; a data change needs RETURNING")
	}
	columns := make([]rowset.Column, len(description.Fields))
	for i, f := range description.Fields {
		columns[i].Name = f.Name
	}
	resultNames := slices.Clone(columns)
	if q.Edit != nil {
		if err := q.Edit(columns); err != nil {
			return nil, nil, err
		}
	}
	if err := relation.Validate(columns); err != nil {
		return nil, nil, err
	}

	cat := s.backend.catalog
	types := make([]*catalog.Type, len(columns))
	collatable := make(map[int]string)
	for i, f := range description.Fields {
		if spelling := columns[i].Type; spelling != "" {
			cat.ForgetSpelling(spelling) // nothing would assert that it is unchanged
			types[i], err = cat.TypeNamed(ctx, spelling)
		} else {
			types[i], err = cat.TypeOf(ctx, f.DataTypeOID, f.TypeModifier)
		}
		if err != nil {
			return nil, nil, err
		}
		if columns[i].Type == "" && types[i].Collation.OID != 0 {
			collatable[i] = resultNames[i].Name
		}
	}
	if err := s.deriveCollations(ctx, q, collatable, types); err != nil {
		return nil, nil, err
	}
	for i, t := range types {
		columns[i].Type = t.Name
		columns[i].Collation = t.Collation.Name
	}
	return columns, relation.NewLayout(s.backend.wire, columns, types), nil
}

// deriveCollations gives each of the named columns the collation that it has in the query. The
// protocol does not describe collations, and pg_collation_for would run a data change. But the
// planner folds a strict call on NULL to a constant with the column's collation, which EXPLAIN prints.
func (s *Session) deriveCollations(ctx context.Context, q *Query, names map[int]string, types []*catalog.Type) error {
	var places []int
	for i := range types {
		if _, ok := names[i]; ok {
			places = append(places, i)
		}
	}
	if len(places) == 0 {
		return nil
	}
	nulls := sqltext.List(places, func(_, i int) string {
		return "pg_catalog.textcat(" + sqltext.Quote(names[i]) + "::pg_catalog.text, NULL)"
	})
	explain := "EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) " + sqltext.SelectResult(q.SQL, nulls, s.backend.wire.Backslashes())
	var plans [1]struct{ Plan struct{ Output []string } }
	err := s.Run(ctx, nil, explain, q.Args, func(sender Sender, text string) error {
		return sender.QueryRow(ctx, pipeline.NoLoadBalance+text, q.Args...).Scan(&plans)
	})
	if err != nil {
		return err
	}
	outputs := plans[0].Plan.Output
	if len(outputs) != len(places) {
		return fmt.Errorf("pgtemp: EXPLAIN shows the collations of %d columns, not %d", len(outputs), len(places))
	}
	for n, i := range places {
		_, collation, shown := strings.Cut(outputs[n], " COLLATE ")
		if !shown && types[i].Collation.OID == catalog.DefaultCollation {
			continue
		}
		if !shown {
			collation = `pg_catalog."default"`
		}
		if types[i], err = s.backend.catalog.Collated(ctx, types[i], collation); err != nil {
			return err
		}
	}
	return nil
}
