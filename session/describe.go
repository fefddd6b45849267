package session

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// queryResult is what is known of a query's result.
type queryResult struct {
	columns []rowset.Column
	layout  *relation.Layout
	rows    int // at its last run, and at least one

	// check runs the query for no rows. PostgreSQL refuses a prepared statement whose
	// columns have changed, so that holds for as long as the same one is prepared.
	check    []pipeline.Statement // set by the first run that relies on it
	prepared *pgconn.StatementDescription
	edits    string // what Query.Edit made of the columns
}

var queryResults catalog.Cache[string, *queryResult]

func resultCheckSQL(text string) string { return "SELECT * FROM (" + text + "\n) q WHERE false" }

// knownResult returns what an earlier run of the query showed, or nil.
func (s *Session) knownResult(text string, q *Query) *queryResult {
	result, ok := queryResults.Lookup(s.backend.catalog, text)
	if !ok || result.prepared == nil || result.prepared != s.backend.wire.Described(resultCheckSQL(text)) {
		return nil
	}
	columns, err := q.columnsOf(result.prepared)
	if err != nil || relation.Key(columns) != result.edits {
		return nil
	}
	if result.check == nil {
		nulls := make([][]byte, len(result.prepared.ParamOIDs))
		result.check = []pipeline.Statement{{SQL: resultCheckSQL(text), Args: nulls, Described: result.prepared}}
	}
	return result
}

// afterFailedCheck keeps a result from being relied on again.
func (s *Session) afterFailedCheck(result *queryResult, err error) {
	code := pipeline.ServerError(err).Code
	if pgerrcode.IsIntegrityConstraintViolation(code) || pgerrcode.IsPLpgSQLError(code) {
		result.prepared = nil // a domain or a function refuses the NULL arguments, and always will
		return
	}
	s.backend.catalog.Forget()
}

// describeAndRemember asks the server about a query. The answer serves later runs, unless the
// query changes data or a column is given a type of the user's, whose name may change its meaning.
func (s *Session) describeAndRemember(ctx context.Context, text string, q *Query) (*queryResult, error) {
	wire := s.backend.wire
	result := &queryResult{rows: 1}
	// The check is prepared first, so that no change can slip in between it and the description.
	checkSQL := resultCheckSQL(text)
	earlier, tried := queryResults.Lookup(s.backend.catalog, text)
	cannotCheck := tried && earlier.prepared == nil
	if wire.Prepares && !cannotCheck && !sqltext.ChangesData(text) && wire.Prepare(ctx, checkSQL, true) == nil {
		result.prepared = wire.Described(checkSQL)
	}
	var err error
	result.columns, result.layout, err = s.describe(ctx, q)
	if err != nil {
		return nil, err
	}
	if result.prepared != nil {
		edited, _ := q.columnsOf(result.prepared) // describe has reported any error
		result.edits = relation.Key(edited)
		for i, c := range edited {
			if i >= len(result.columns) || c.Type != "" && !result.layout.Types[i].Builtin() {
				result.prepared = nil
			}
		}
	}
	queryResults.Put(s.backend.catalog, text, result)
	return result, nil
}

// columnsOf returns the columns of a result, with the types that the user gives them.
func (q *Query) columnsOf(description *pgconn.StatementDescription) ([]rowset.Column, error) {
	columns := make([]rowset.Column, len(description.Fields))
	for i, f := range description.Fields {
		columns[i].Name = f.Name
	}
	if q.Edit == nil {
		return columns, nil
	}
	return columns, q.Edit(columns)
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
	columns, err := q.columnsOf(description)
	if err != nil {
		return nil, nil, err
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
			collatable[i] = f.Name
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
