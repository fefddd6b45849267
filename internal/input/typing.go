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
	// err is the first failure that was not the server's refusal of a question. No question follows it.
	err error
}

func newTyping(ctx context.Context, c *catalog.Catalog, sql string, inputs []input, values int) (*typing, error) {
	a := &typeResolver{
		typing: &typing{chosen: make(map[sqltext.InputColumn]string)}, ctx: ctx, catalog: c,
		candidates: make(map[sqltext.InputColumn][]candidate), descriptions: make(map[string]*pgconn.StatementDescription),
	}
	for _, in := range inputs {
		if err := a.addInput(in); err != nil {
			return nil, err
		}
	}
	text, err := sqltext.ParseInputs(sql, a.inputs, values+len(inputs)-1, c.Conn.Backslashes())
	if err != nil {
		return nil, err
	}
	uses := text.FindUses(a)
	a.askAbout(uses)
	if a.err != nil || len(a.candidates) == 0 {
		return a.typing, a.err
	}
	if err := a.chooseAll(); err != nil {
		return nil, err
	}
	a.keepIfValid(uses)
	a.guard(uses.Tables, append(text.Identifiers(), a.fields...))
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

// askAbout finds the type of each use of a column that has none of its own.
func (a *typeResolver) askAbout(uses *sqltext.Uses) {
	var inPlace []sqltext.Use
	for _, use := range uses.All {
		switch {
		case use.Cast && castsLikeAParameter(inferred(a.column(use.Column))):
		case use.Query == "":
			inPlace = append(inPlace, use)
		default:
			a.askQuery(use)
		}
	}
	if len(inPlace) == 0 {
		return
	}
	// The copies of the statement are valid only if the columns in USING have their types. A
	// conflict is reported once every use is known.
	_ = a.chooseAll()
	for _, use := range a.askInPlace(uses, inPlace) {
		a.askInPlace(uses, []sqltext.Use{use})
	}
}

// castsLikeAParameter reports whether a cast from the type gives what a parameter would. Such a
// cast is better left to the server, which applies it only to the rows that reach it.
func castsLikeAParameter(inferred string) bool { return inferred == "text" || inferred == "int8" }

func (a *typeResolver) askQuery(use sqltext.Use) {
	description := a.describe(use.Query)
	if description != nil && use.Field < len(description.Fields) {
		field := description.Fields[use.Field]
		a.fields = append(a.fields, field.Name)
		a.addCandidate(use, field.DataTypeOID)
	}
}

// askInPlace returns the uses that got no answer.
func (a *typeResolver) askInPlace(uses *sqltext.Uses, asked []sqltext.Use) (unanswered []sqltext.Use) {
	sql, numbers := uses.Probe(asked)
	description := a.describe(sql)
	for i, use := range asked {
		if description == nil || numbers[i] == 0 {
			unanswered = append(unanswered, use)
		} else {
			a.addCandidate(use, description.ParamOIDs[numbers[i]-1])
		}
	}
	return unanswered
}

// keepIfValid goes back to the inferred types if only those make the statement valid, as when
// a column that is assigned to a smallint is also passed to a function that takes none.
func (a *typeResolver) keepIfValid(uses *sqltext.Uses) {
	if len(a.chosen) == 0 || a.describe(uses.StandIns()) != nil {
		return
	}
	chosen := a.chosen
	a.chosen = nil
	if a.describe(uses.StandIns()) == nil {
		a.chosen = chosen
	}
}

// guard sets the condition, on the columns that can have given the answers.
func (a *typeResolver) guard(tables, names []string) {
	var oids []uint32
	for _, candidates := range a.candidates {
		for _, c := range candidates {
			oids = append(oids, c.OID)
		}
	}
	if slices.Contains(oids, pgtype.TextOID) {
		oids = append(oids, pgtype.VarcharOID)
	}
	if a.err == nil && len(tables) > 0 {
		a.condition, a.err = a.catalog.SameColumns(a.ctx, tables, names, oids)
	}
}
