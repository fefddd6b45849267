package relation

import (
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

var (
	int8Type    = catalog.ParamType{OID: pgtype.Int8OID, Name: "pg_catalog.int8", ArrayOID: pgtype.Int8ArrayOID}
	numericType = catalog.ParamType{OID: pgtype.NumericOID, Name: "pg_catalog.numeric", ArrayOID: pgtype.NumericArrayOID}
	float8Type  = catalog.ParamType{OID: pgtype.Float8OID, Name: "pg_catalog.float8", ArrayOID: pgtype.Float8ArrayOID}
)

// ReadLiterals is ReadParams for literals that a statement compares with something. The types
// are those that parameters would get in their places.
//
// The server types a quoted literal as it does a parameter. A number has a type of its own, so
// numbers travel in a second array, whose type holds the quoted values exactly too.
func ReadLiterals(typeMap *pgtype.Map, types []catalog.ParamType, values []any, firstParam int) (*Params, error) {
	p := &Params{rows: len(values) / len(types), firstParam: firstParam}
	for i, t := range types {
		var column literalColumn
		for at := i; at < len(values); at += len(types) {
			column.add(values[at])
		}
		parts, err := column.parts(t)
		if err != nil {
			return nil, err
		}
		var sources []string
		for _, part := range parts {
			encoded := newParamColumn(typeMap, part.elementType, p.rows, true)
			if err := encoded.addEvery(part.values, 1); err != nil {
				return nil, err
			}
			sources = append(sources, p.addArrays(part.elementType, encoded)...)
		}
		p.addColumn(sources)
	}
	return p, nil
}

// literalColumn sorts one column's literals into numbers and the rest. Each slice has
// the text of its values, and nil where the value is NULL or in the other.
type literalColumn struct {
	numbers, others []any

	hasNumbers, hasStrings, hasBools bool
	hasNumerics                      bool // numbers that no bigint holds
}

func (c *literalColumn) add(value any) {
	var number, other any
	switch value := value.(type) {
	case sqltext.Number:
		number = string(value)
		c.hasNumbers = true
		_, err := strconv.ParseInt(string(value), 10, 64)
		c.hasNumerics = c.hasNumerics || err != nil
	case bool:
		other = strconv.FormatBool(value)
		c.hasBools = true
	case string:
		other = value
		c.hasStrings = true
	}
	c.numbers = append(c.numbers, number)
	c.others = append(c.others, other)
}

// literalPart is the values of one array.
type literalPart struct {
	elementType catalog.ParamType
	values      []any
}

// parts returns the arrays that the column needs, if a quoted literal in it has type t.
func (c *literalColumn) parts(t catalog.ParamType) ([]literalPart, error) {
	if c.hasBools && t.OID != pgtype.BoolOID {
		return nil, fmt.Errorf("the list compares TRUE or FALSE with type %s", t.Name)
	}
	others := literalPart{t, c.others}
	if !c.hasNumbers {
		return []literalPart{others}, nil
	}
	numbers := literalPart{values: c.numbers}
	isInteger := rowenc.IsInteger(t.OID)
	switch {
	case isInteger && !c.hasNumerics:
		numbers.elementType = int8Type
	case isInteger, t.OID == pgtype.NumericOID:
		numbers.elementType = numericType
	case t.OID == pgtype.Float4OID, t.OID == pgtype.Float8OID:
		// The server compares even a real with a number in double precision: it can equal '0.1', but never 0.1.
		numbers.elementType = float8Type
	default:
		return nil, fmt.Errorf("the list compares a number with type %s", t.Name)
	}
	if c.hasStrings {
		return []literalPart{numbers, others}, nil
	}
	return []literalPart{numbers}, nil
}
