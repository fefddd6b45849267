package fold

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// foldLists folds all the lists that were cut out of the outline, or none.
func (f folder) foldLists(ctx context.Context, outline sqltext.Outline, lists []*sqltext.ParamList, args []any) (foldedStatement, error) {
	short, err := f.describeShortCopy(ctx, outline, lists)
	if err != nil {
		return foldedStatement{}, err
	}
	types, err := f.catalog.ParamTypes(ctx, short.ParamOIDs[len(outline.Args):])
	if err != nil {
		return foldedStatement{}, err
	}
	literalNulls := false
	folded := statement{args: slices.Clone(outline.Args)}
	replacements := make([]string, len(lists))
	for i, list := range lists {
		rowTypes := types[:list.Width()]
		rows, err := f.read(list, rowTypes, args, len(folded.args)+1)
		if err != nil {
			return foldedStatement{}, &listError{err, i}
		}
		replacements[i], err = f.replacement(ctx, outline, list, rows, rowTypes)
		if err != nil {
			return foldedStatement{}, err
		}
		folded.args = append(folded.args, rows.Args...)
		literalNulls = literalNulls || rows.LiteralNulls
		types = types[sqltext.ShortRows*list.Width():]
	}
	if literalNulls {
		if err := f.checkArrayNulls(ctx); err != nil {
			return foldedStatement{}, err
		}
	}
	replacements[0] += typesComment(short)
	folded.sql = outline.SQL(replacements)
	description, err := f.verify(ctx, folded.sql, short, len(outline.Args))
	return foldedStatement{folded, description}, err
}

// describeShortCopy asks the server about the statement with every list cut short.
//
// The answer is never cached. After a column's type changes, arrays of the old type can be
// cast to the new one without an error, and any check for that would cost this round trip too.
func (f folder) describeShortCopy(ctx context.Context, outline sqltext.Outline, lists []*sqltext.ParamList) (*pgconn.StatementDescription, error) {
	params := len(outline.Args)
	replacements := make([]string, len(lists))
	for i, list := range lists {
		replacements[i] = list.Short(params + 1)
		params += sqltext.ShortRows * list.Width()
	}
	if params > maxParams {
		return nil, errors.New("too many of them are outside the lists")
	}
	description, err := f.catalog.Conn.Describe(ctx, outline.SQL(replacements))
	if err != nil {
		return nil, err
	}
	if len(description.ParamOIDs) != params {
		return nil, errors.New("this kind of statement takes no parameters")
	}
	return description, nil
}

// typesComment returns a comment that changes with the types of a statement's parameters and
// results. One folded text serves lists of every length, so without it a list that was never sent
// before could meet what pgx cached before a migration.
func typesComment(description *pgconn.StatementDescription) string {
	hash := fnv.New64a()
	fmt.Fprint(hash, description.ParamOIDs)
	for _, field := range description.Fields {
		fmt.Fprintln(hash, field.Name, field.DataTypeOID, field.TypeModifier)
	}
	return fmt.Sprintf(" /* %x */", hash.Sum64())
}

// read turns a list's values into arrays.
func (f folder) read(list *sqltext.ParamList, types []catalog.ParamType, args []any, firstParam int) (*relation.Params, error) {
	for _, t := range types {
		if !f.canCarry(list.Kind, t) {
			return nil, fmt.Errorf("the list holds values of type %s", t.Name)
		}
	}
	typeMap := f.catalog.Conn.Pgx().TypeMap()
	if list.HasLiterals() {
		return relation.ReadLiterals(typeMap, types, list.Values(args), firstParam)
	}
	untyped := pipeline.Untyped(f.mode)
	if list.Kind == sqltext.InValues {
		return relation.ReadSet(typeMap, types[0], list.Values(args), firstParam, untyped)
	}
	return relation.ReadParams(typeMap, types, list.Values(args), firstParam, untyped)
}

// replacement returns what takes the list's place.
func (f folder) replacement(ctx context.Context, outline sqltext.Outline, list *sqltext.ParamList, rows *relation.Params, types []catalog.ParamType) (string, error) {
	if list.Kind == sqltext.InValues {
		return list.Any(rows.Array()), nil
	}
	if list.Kind == sqltext.InsertValues || list.Not {
		// An INSERT has one plan for any number of rows. NOT IN is hashed only while it looks small.
		return list.Select(rows.Columns(), rows.From(false)), nil
	}
	avoidJoin, err := f.joinMayDiffer(ctx, outline, types)
	if err != nil {
		return "", err
	}
	if avoidJoin {
		// This is hashed while it looks small, but it cannot use an index.
		return list.Subplan(rows.Columns(), rows.From(false)), nil
	}
	return list.Select(rows.Columns(), rows.From(true)), nil
}

// checkArrayNulls fails if the server would read NULL in an array literal as a string.
func (f folder) checkArrayNulls(ctx context.Context) error {
	var isNull bool
	err := f.catalog.Conn.Query(ctx, pipeline.Statement{SQL: "SELECT ('{NULL}'::text[])[1] IS NULL", Scan: []any{&isNull}})
	if err == nil && !isNull {
		return errors.New("array_nulls is off")
	}
	return err
}

// canCarry reports whether arrays can stand in for a list's parameters of the type.
func (f folder) canCarry(kind sqltext.ListKind, t catalog.ParamType) bool {
	switch {
	case !t.Usable:
		return false
	case kind == sqltext.InValues:
		// Only then does the server itself take IN to mean = ANY.
		return t.ArrayOID != 0
	case kind == sqltext.InsertValues && f.mode == pgx.QueryExecModeSimpleProtocol:
		// Values are literals there, and '1' is an hour to an interval hour column but a second to an array.
		return t.OID != pgtype.IntervalOID
	}
	return true
}

var verified catalog.Cache[string, *pgconn.StatementDescription]

// verify makes sure, once for each folded text, that the server accepts it, and gives its
// results and its first parameters the same types as the short copy's. It returns the text's description.
func (f folder) verify(ctx context.Context, sql string, short *pgconn.StatementDescription, params int) (*pgconn.StatementDescription, error) {
	return verified.Get(f.catalog, sql, func() (*pgconn.StatementDescription, error) {
		folded, err := f.catalog.Conn.Describe(ctx, sql)
		if err != nil {
			return nil, fmt.Errorf("an array cannot stand where the list does: %w", err)
		}
		if !slices.Equal(folded.ParamOIDs[:params], short.ParamOIDs[:params]) || !slices.Equal(folded.Fields, short.Fields) {
			return nil, errors.New("arrays would change the types of the statement's results or other parameters")
		}
		return folded, nil
	})
}
