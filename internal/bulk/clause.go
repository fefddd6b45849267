package bulk

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// clauses is the programmer's SQL, with its parameters numbered as in the whole statement, where they come first.
type clauses struct {
	set           []assignment
	where, within []string
	mark          string
	argTypes      []*catalog.Type
}

type assignment struct{ column, value string }

func (p *plan) bindClauses(ctx context.Context, c *catalog.Catalog) error {
	var bound []string
	for _, clause := range p.spec.clauses() {
		sql, err := p.bindClause(ctx, c, clause)
		if err != nil {
			return fmt.Errorf("in %q: %w", clause.SQL, err)
		}
		bound = append(bound, sql)
	}
	for i, set := range p.spec.Set {
		p.clauses.set = append(p.clauses.set, assignment{set.Column, bound[i]})
	}
	conditions := bound[len(p.spec.Set):]
	p.clauses.where = conditions[:len(p.spec.Where)]
	p.clauses.within = conditions[len(p.spec.Where):][:len(p.spec.Within)]
	if p.spec.Mark != nil {
		p.clauses.mark = bound[len(bound)-1]
	}
	return nil
}

// bindClause asks the server which types the clause's parameters have. The rows beside them travel in
// binary, and a text is the same in both formats, so each argument is sent as a text and then cast.
func (p *plan) bindClause(ctx context.Context, c *catalog.Catalog, clause Clause) (string, error) {
	sql := "(" + clause.SQL + "\n)" // it may end with a comment
	highest := 0
	sqltext.ReplaceParams(sql, p.backslashes, func(number int) string {
		highest = max(highest, number)
		return ""
	})
	if highest != len(clause.Args) {
		return "", fmt.Errorf("%d arguments for %d parameters; write them as $1, $2 and so on, starting again in each option", len(clause.Args), highest)
	}
	if highest == 0 {
		return sql, nil
	}

	name := p.table.Name
	probe := "DELETE FROM " + name + " t USING " + name + " excluded WHERE " + sql
	if clause.Column != "" {
		probe = "UPDATE " + name + " t SET " + sqltext.Quote(clause.Column) + " = " + sql + " FROM " + name + " excluded WHERE false"
	}
	described, err := c.Conn.Pgx().PgConn().Prepare(ctx, "", probe, nil) // it is never run
	if err != nil {
		return "", err
	}
	earlier := len(p.clauses.argTypes)
	for _, oid := range described.ParamOIDs {
		t, err := c.TypeOf(ctx, oid, catalog.NoModifier)
		if err != nil {
			return "", err
		}
		p.clauses.argTypes = append(p.clauses.argTypes, t)
	}
	return sqltext.ReplaceParams(sql, p.backslashes, func(number int) string {
		return fmt.Sprintf("($%d::text::%s)", earlier+number, p.clauses.argTypes[earlier+number-1].Base.Name)
	}), nil
}

// encodeArgs returns the arguments of a spec that has the plan's SQL.
func (p *plan) encodeArgs(types *pgtype.Map, spec *Spec) (args [][]byte, err error) {
	for _, clause := range spec.clauses() {
		for i, arg := range clause.Args {
			text, err := types.Encode(p.clauses.argTypes[len(args)].Wire.OID, pgtype.TextFormatCode, arg, []byte{})
			if err != nil {
				return nil, fmt.Errorf("in %q: argument %d: %w", clause.SQL, i+1, err)
			}
			args = append(args, text)
		}
	}
	return args, nil
}
