package input

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"go.uber.org/atomic"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// typing is the server's answer about the types of a statement's inputs.
type typing struct {
	inputs []sqltext.InputRows
	// chosen has a type for each column that is not to keep its own or its inferred one.
	chosen map[sqltext.InputColumn]string
	// condition, unless it is empty, fails the statement once the answer would be another.
	condition string
	// stale is set once the statement has failed in a way that a changed type could explain.
	stale atomic.Bool
}

// apply gives an input's columns their chosen types.
func (t *typing) apply(input int, source rowset.Source) rowset.Source {
	if len(t.chosen) == 0 {
		return source
	}
	return rowset.Edit(source, func(columns []rowset.Column) error {
		for i := range columns {
			columns[i].Type = cmp.Or(t.chosen[sqltext.InputColumn{Input: input, Column: i}], columns[i].Type)
		}
		return nil
	})
}

// typeResolver puts the questions about one statement to the server.
type typeResolver struct {
	*typing
	ctx     context.Context
	catalog *catalog.Catalog
	columns [][]rowset.Column // of each input

	// candidates has the types that each column's uses have shown, and fields the names of what they meet.
	candidates   map[sqltext.InputColumn][]candidate
	fields       []string
	descriptions map[string]*pgconn.StatementDescription
	uses         *sqltext.Uses
	// answers has every type that the server has named, whether or not it became a candidate.
	answers []uint32
	// unanswered has the uses for which the server refused every question.
	unanswered []sqltext.Use
	// err is the first failure that was not the server's refusal of a question. No question follows it.
	err error
}

func newTyping(ctx context.Context, c *catalog.Catalog, key planKey, inputs []input) (*typing, error) {
	a := &typeResolver{
		typing: new(typing), ctx: ctx, catalog: c,
		candidates: make(map[sqltext.InputColumn][]candidate), descriptions: make(map[string]*pgconn.StatementDescription),
	}
	for _, in := range inputs {
		if err := a.addInput(in); err != nil {
			return nil, err
		}
	}
	text, err := sqltext.ParseInputs(key.sql, a.inputs, key.values+len(inputs)-1, key.backslashes)
	if err != nil {
		return nil, err
	}
	a.askAboutUses(text, key.literals)
	err = a.settle()
	if a.err != nil || err != nil {
		return nil, cmp.Or(a.err, err)
	}
	a.guard(a.uses.Tables, append(text.Identifiers(), a.fields...))
	return a.typing, a.err
}

func (a *typeResolver) addInput(in input) error {
	columns, _, err := relation.ApplyLike(a.ctx, a.catalog, in.columns)
	if err != nil {
		return err
	}
	rows := sqltext.InputRows{Param: in.param}
	for _, c := range columns {
		name := cmp.Or(c.Name, rowset.DefaultName)
		rows.Columns = append(rows.Columns, name)
		if c.Type == "" {
			if inferred(&c) == "timestamptz" {
				rows.Times = append(rows.Times, name)
			}
			continue
		}
		rows.Typed = append(rows.Typed, name)
		// Only what the server knows as a type may go into a stand-in.
		if _, err := relation.TypeOf(a.ctx, a.catalog, c); err != nil {
			return err
		}
	}
	a.inputs = append(a.inputs, rows)
	a.columns = append(a.columns, columns)
	return relation.Validate(columns)
}

func (a *typeResolver) column(id sqltext.InputColumn) *rowset.Column {
	return &a.columns[id.Input][id.Column]
}

func inferred(c *rowset.Column) string {
	if c.GoType == nil {
		return ""
	}
	return rowenc.Infer(c.GoType)
}

// StandIn implements sqltext.Describer.
func (a *typeResolver) StandIn(input int) string {
	return "SELECT " + sqltext.List(a.inputs[input].Columns, func(i int, name string) string {
		id := sqltext.InputColumn{Input: input, Column: i}
		spelling := cmp.Or(a.column(id).Type, a.chosen[id], inferred(a.column(id)), "text")
		return sqltext.Cast("NULL", spelling) + " AS " + sqltext.Quote(name)
	})
}

// Columns implements sqltext.Describer.
func (a *typeResolver) Columns(query string) (names []string) {
	description := a.describe(query)
	if description == nil {
		return nil
	}
	for _, field := range description.Fields {
		names = append(names, field.Name)
	}
	return names
}

// describe returns nil if the server refuses the statement.
func (a *typeResolver) describe(sql string) *pgconn.StatementDescription {
	description, known := a.descriptions[sql]
	if !known && a.err == nil {
		description, a.err = a.catalog.TryDescribe(a.ctx, sql)
		a.descriptions[sql] = description
	}
	return description
}

// guard sets the condition, on the columns that can have given the answers.
func (a *typeResolver) guard(tables, names []string) {
	oids := a.answers
	if slices.Contains(oids, pgtype.TextOID) {
		oids = append(oids, pgtype.VarcharOID)
	}
	if len(oids) > 0 && len(tables) > 0 {
		a.condition, a.err = a.catalog.SameColumns(a.ctx, tables, names, oids)
	}
}
