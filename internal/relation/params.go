package relation

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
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

	rows       int
	firstParam int
	arrays     []string // each array's parameter, with its cast
	columns    []string // each column's expression over the unnested arrays
}

// ReadParams encodes values, which come row after row, as arrays numbered from firstParam.
// Set literals for an exec mode in which pgx knows no types and sends only text.
func ReadParams(typeMap *pgtype.Map, types []catalog.ParamType, values []any, firstParam int, literals bool) (*Params, error) {
	p := &Params{rows: len(values) / len(types), firstParam: firstParam}
	column := make([]any, p.rows)
	for i, t := range types {
		for row := range column {
			column[row] = values[row*len(types)+i]
		}
		binaryCells, textCells, err := encodeParams(typeMap, t, column, literals)
		if err != nil {
			return nil, err
		}
		p.addColumn(t, binaryCells, textCells)
	}
	return p, nil
}

// encodeParams returns the cells that travel in each format, with nil for NULL and for a cell
// of the other format. Either list is nil if it is not needed.
func encodeParams(typeMap *pgtype.Map, t catalog.ParamType, values []any, literals bool) (binaryCells, textCells [][]byte, err error) {
	if literals {
		textCells, err = encodeText(typeMap, 0, values)
		return nil, textCells, err
	}
	if !t.Builtin() || typeMap.FormatCodeForOID(t.ArrayOID) != pgx.BinaryFormatCode {
		textCells, err = encodeText(typeMap, t.OID, values)
		return nil, textCells, err
	}
	builder := pgx.ExtendedQueryBuilder{}
	description := pgconn.StatementDescription{ParamOIDs: slices.Repeat([]uint32{t.OID}, len(values))}
	if err := builder.Build(typeMap, &description, values); err != nil {
		return nil, nil, err
	}
	binaryCells = builder.ParamValues
	if t.OID == pgtype.TextOID || t.OID == pgtype.VarcharOID || t.OID == pgtype.BPCharOID {
		return binaryCells, nil, nil // the two formats are the same
	}
	anyBinary := false
	for i, cell := range binaryCells {
		switch {
		case cell == nil:
		case builder.ParamFormats[i] == pgx.BinaryFormatCode:
			anyBinary = true
		default:
			if textCells == nil {
				textCells = make([][]byte, len(values))
			}
			textCells[i] = cell
			binaryCells[i] = nil
		}
	}
	if !anyBinary && textCells != nil {
		return nil, textCells, nil
	}
	return binaryCells, textCells, nil
}

func encodeText(typeMap *pgtype.Map, oid uint32, values []any) ([][]byte, error) {
	cells := make([][]byte, len(values))
	buffer := make([]byte, 0, 8*len(values))
	for i, value := range values {
		longer, err := typeMap.Encode(oid, pgx.TextFormatCode, value, buffer)
		if err != nil {
			return nil, err
		}
		if longer != nil {
			cells[i] = longer[len(buffer):]
			buffer = longer
		}
	}
	return cells, nil
}

func (p *Params) addColumn(t catalog.ParamType, binaryCells, textCells [][]byte) {
	arrayType := t.Name + "[]"
	if !t.Builtin() {
		// A new type of the same name must not meet the statement that pgx prepared for the old one.
		arrayType += fmt.Sprintf(" /* %d */", t.OID)
	}
	var sources []string
	if binaryCells != nil {
		sources = append(sources, p.addArray(arrayType, rowenc.NewParam(binaryArray(t.OID, binaryCells))))
	}
	if textCells != nil {
		literal := rowenc.Literal(binaryArray(pgtype.TextOID, textCells))
		if t.ArrayOID != 0 {
			sources = append(sources, p.addArray(arrayType, literal))
		} else {
			// The name has no modifier, so the cast cuts nothing.
			sources = append(sources, p.addArray("pg_catalog.text[]", literal)+"::"+t.Name)
		}
	}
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

func binaryArray(elementOID uint32, cells [][]byte) []byte {
	const nullLength = 1<<32 - 1
	size := 20 + 4*len(cells)
	var hasNulls uint32
	for _, cell := range cells {
		size += len(cell)
		if cell == nil {
			hasNulls = 1
		}
	}
	array := make([]byte, 0, size)
	// Dimensions, whether it holds NULLs, element type, length, lower bound.
	for _, word := range [...]uint32{1, hasNulls, elementOID, uint32(len(cells)), 1} {
		array = binary.BigEndian.AppendUint32(array, word)
	}
	for _, cell := range cells {
		if cell == nil {
			array = binary.BigEndian.AppendUint32(array, nullLength)
		} else {
			array = binary.BigEndian.AppendUint32(array, uint32(len(cell)))
			array = append(array, cell...)
		}
	}
	return array
}

// Columns returns an expression for each column, to select from From.
func (p *Params) Columns() []string { return p.columns }

// From returns a FROM item that gives the rows in their order. The planner takes them for
// 10 rows or, if estimate is set, for roughly as many as they are.
func (p *Params) From(estimate bool) string {
	items := make([]string, len(p.arrays))
	for i, array := range p.arrays {
		// The subquery hides the array's length from a custom plan, so that every plan is the same.
		items[i] = "pg_catalog.unnest((SELECT " + array + ")) AS c" + strconv.Itoa(i)
	}
	if rows := estimateFor(p.rows); estimate && rows > 0 {
		items = append(items, fmt.Sprintf("pg_catalog.generate_series(1, %d) AS estimate", rows))
	}
	return "(SELECT " + strings.Join(items, ", ") + ") AS pgtemp_list"
}

// Array returns the array that holds every value, if one does.
func (p *Params) Array() (sql string, ok bool) { return p.arrays[0], len(p.arrays) == 1 }
