package relation

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
)

// Params is rows that were a statement's own parameters, as arrays. Unlike a Layout, it has no
// rules of its own for Go values: pgx encodes each one as it would have, and the server reads
// those bytes with the same function.
type Params struct {
	// Args is the arrays, as arguments for pgx.
	Args []any
	// LiteralNulls is set if an array is text and holds a NULL, which needs array_nulls to be on.
	LiteralNulls bool

	rows       int
	firstParam int
	arrays     []string // each array's parameter, with its cast
	columns    []string // each column's expression over the unnested arrays
}

// ReadParams encodes values, which come row after row, as arrays numbered from firstParam.
// Set untyped for an exec mode in which pgx knows no types and sends only text.
func ReadParams(typeMap *pgtype.Map, types []catalog.ParamType, values []any, firstParam int, untyped bool) (*Params, error) {
	p := &Params{rows: len(values) / len(types), firstParam: firstParam}
	for i, t := range types {
		column := newParamColumn(typeMap, t, p.rows, untyped)
		if err := column.addEvery(values[i:], len(types)); err != nil {
			return nil, err
		}
		p.addColumn(p.addArrays(t, column))
	}
	return p, nil
}

// ReadSet is ReadParams for single values whose order does not matter. Read them with Array.
func ReadSet(typeMap *pgtype.Map, t catalog.ParamType, values []any, firstParam int, untyped bool) (*Params, error) {
	column := newParamColumn(typeMap, t, len(values), untyped)
	column.isSet = true
	if err := column.addEvery(values, 1); err != nil {
		return nil, err
	}
	p := &Params{firstParam: firstParam}
	p.addArrays(t, column)
	return p, nil
}

// addArrays returns an expression for the elements of each array that the column needs.
func (p *Params) addArrays(t catalog.ParamType, column *paramColumn) (sources []string) {
	binaryArray, textArray := column.arrays()
	arrayType := t.Name + "[]"
	if binaryArray != nil {
		sources = append(sources, p.addArray(arrayType, rowenc.NewParam(binaryArray)))
	}
	if textArray != nil {
		p.LiteralNulls = p.LiteralNulls || column.text.hasNulls
		literal := rowenc.NewTextParam(rowenc.Literal(textArray))
		if t.ArrayOID != 0 {
			sources = append(sources, p.addArray(arrayType, literal))
		} else {
			// The name has no modifier, so the cast cuts nothing.
			sources = append(sources, p.addArray("pg_catalog.text[]", literal)+"::"+t.Name)
		}
	}
	return sources
}

// addColumn adds a column whose value is in one of the sources, and NULL in the others.
func (p *Params) addColumn(sources []string) {
	if len(sources) > 1 {
		p.columns = append(p.columns, "COALESCE("+strings.Join(sources, ", ")+")")
	} else {
		p.columns = append(p.columns, "("+sources[0]+")")
	}
}

// addArray returns the name that the array's elements have in From.
func (p *Params) addArray(arrayType string, arg any) string {
	n := len(p.Args)
	p.Args = append(p.Args, arg)
	p.arrays = append(p.arrays, "$"+strconv.Itoa(p.firstParam+n)+"::"+arrayType)
	return "pgtemp_list.c" + strconv.Itoa(n)
}

// Columns returns an expression for each column, to select from From.
func (p *Params) Columns() []string { return p.columns }

// maxListEstimate keeps a list small in the planner's eyes. Where IN cannot be a join, as under OR
// or NOT, the planner hashes only rows that seem to fit work_mem, and else reads them all for each row.
const maxListEstimate = 16384

// From returns a FROM item that gives the rows in their order. The planner takes them for
// 10 rows or, if estimate is set, for roughly as many as they are, up to maxListEstimate.
func (p *Params) From(estimate bool) string {
	items := make([]string, len(p.arrays))
	for i, array := range p.arrays {
		// The subquery hides the array's length from a custom plan, which would not hash a long one.
		items[i] = "pg_catalog.unnest((SELECT " + array + ")) AS c" + strconv.Itoa(i)
	}
	rows := estimateFor(min(p.rows, maxListEstimate))
	if estimate && rows > 0 {
		items = append(items, fmt.Sprintf("pg_catalog.generate_series(1, %d) AS estimate", rows))
	}
	return "(SELECT " + strings.Join(items, ", ") + ") AS pgtemp_list"
}

// Array returns an array of the values that ReadSet was given.
func (p *Params) Array() string {
	if len(p.arrays) == 1 {
		return p.arrays[0]
	}
	return "pg_catalog.array_cat(" + strings.Join(p.arrays, ", ") + ")"
}
