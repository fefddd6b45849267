// Package rowenc encodes Go values for the wire, as COPY data or as one array for each
// column, and infers a column's type from a Go type. It does no I/O.
package rowenc

import (
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// Wire says how values of a column type travel.
type Wire struct {
	// OID is the type whose codec encodes them, or zero if pgx knows none.
	OID uint32
	// Binary is set if the codec's binary format is the column's too.
	Binary bool
	// ArrayOID is the array type that carries binary values as a parameter. It is
	// zero for a column of arrays, which unnest would flatten.
	ArrayOID uint32
}

// ValueError is a value that does not fit its column.
type ValueError struct {
	Row    int // from 1
	Column string
	Err    error
}

func (e *ValueError) Error() string {
	return fmt.Sprintf("pgtemp: row %d, column %q: %v", e.Row, e.Column, e.Err)
}

func (e *ValueError) Unwrap() error { return e.Err }

// Encoder encodes rows, either wholly as text or wholly in binary. Arrays and COPY
// are built from the same encoded cells, so both store the same values.
type Encoder struct {
	Text bool

	types   *pgtype.Map
	columns []column
}

// NewEncoder returns a binary encoder if every column allows it, and a text one if
// not or if text is set. With arrays set, its rows can become array parameters.
func NewEncoder(types *pgtype.Map, columns []Column, arrays, text bool) *Encoder {
	e := &Encoder{Text: text, types: types}
	for _, given := range columns {
		c := newColumn(types, given)
		if c.needsText(types) || arrays && c.ArrayOID == 0 {
			e.Text = true
		}
		e.columns = append(e.columns, c)
	}
	return e
}

// maxValue is the most bytes that the server takes for a value. From 4 GB its length
// would wrap around, and the rest of it be read as more rows.
var maxValue = 1<<30 - 2

// Append encodes one more row into b.
func (e *Encoder) Append(b *Buffer, row []reflect.Value) error {
	b.Total++
	data := binary.BigEndian.AppendUint16(b.Data, uint16(len(e.columns)))
	for i := range e.columns {
		c := &e.columns[i]
		start := len(data)
		data = binary.BigEndian.AppendUint32(data, math.MaxUint32) // NULL
		v := c.unwrap(row[i])
		if !v.IsValid() {
			continue
		}
		cell, err := e.encode(data, c, v)
		if err == nil && len(cell)-len(data) > maxValue {
			err = errors.New("the value is past PostgreSQL's limit of 1 GB")
		}
		if err != nil {
			return &ValueError{b.Total, c.Name, err}
		}
		if cell != nil {
			data = cell
			binary.BigEndian.PutUint32(data[start:], uint32(len(data)-start-4))
		}
	}
	b.Data = data
	b.Rows++
	return nil
}

// encode appends a value, or returns nil for NULL.
func (e *Encoder) encode(buf []byte, c *column, v reflect.Value) ([]byte, error) {
	if c.plain || c.GoType == nil && v.Type().NumMethod() == 0 {
		out := e.encodePlain(buf, c.OID, v)
		if out != nil {
			return out, nil
		}
	}
	if c.OID == pgtype.Float4OID && v.CanFloat() && reflect.TypeFor[float32]().OverflowFloat(v.Float()) {
		return nil, errors.New("out of range for type real") // pgx's binary format would store Infinity
	}
	if IsInteger(c.OID) && v.CanFloat() && v.Float() != math.Trunc(v.Float()) {
		return nil, errors.New("not a whole number") // pgx would drop the fraction
	}
	value := v.Interface()
	if c.OID == pgtype.ByteaOID && isByteArray(reflect.Indirect(v)) {
		value = reflect.Indirect(v).Bytes() // a hash, say
	}
	if e.Text {
		return e.encodeText(buf, c, value)
	}
	out, err := e.types.Encode(c.OID, pgtype.BinaryFormatCode, value, buf)
	if err == nil {
		return out, nil
	}
	out, parseErr := e.encodeLiteral(buf, c.OID, value)
	if parseErr != nil {
		return nil, err
	}
	return out, nil
}

func (e *Encoder) encodeText(buf []byte, c *column, value any) ([]byte, error) {
	out, err := e.types.Encode(c.OID, pgtype.TextFormatCode, value, buf)
	if out == nil {
		return nil, err
	}
	switch c.OID {
	case pgtype.UUIDOID:
		if len(out)-len(buf) == 16 && isBytes(value) {
			out = hex.AppendEncode(buf, slices.Clone(out[len(buf):])) // pgx passes raw bytes through
		}
	case pgtype.IntervalOID, pgtype.IntervalArrayOID:
		if holdsIntervalFields(reflect.TypeOf(value)) {
			out = signFields(out, len(buf))
		}
	}
	return out, err
}

func isByteArray(v reflect.Value) bool {
	return v.Kind() == reflect.Array && v.CanAddr() && v.Type().Elem().Kind() == reflect.Uint8 && !isValuer(v.Type())
}

// isBytes reports whether a value is a byte slice or stores itself as one.
func isBytes(value any) bool {
	stored, _ := driver.DefaultParameterConverter.ConvertValue(value) // nil on an error
	_, ok := stored.([]byte)
	return ok
}

// encodePlain spares the commonest values the allocation of an interface, and
// returns nil for all others.
func (e *Encoder) encodePlain(buf []byte, oid uint32, v reflect.Value) []byte {
	switch {
	case v.Kind() == reflect.String && (e.Text || IsText(oid)):
		return append(buf, v.String()...)
	case e.Text:
	case oid == pgtype.Int8OID && v.CanInt():
		return binary.BigEndian.AppendUint64(buf, uint64(v.Int()))
	case oid == pgtype.Int4OID && v.CanInt() && v.Int() == int64(int32(v.Int())):
		return binary.BigEndian.AppendUint32(buf, uint32(v.Int()))
	case oid == pgtype.Float8OID && v.Kind() == reflect.Float64:
		return binary.BigEndian.AppendUint64(buf, math.Float64bits(v.Float()))
	}
	return nil
}

// encodeLiteral takes a value of unforeseen type through its text form, as pgx's CopyFrom does.
func (e *Encoder) encodeLiteral(buf []byte, oid uint32, value any) ([]byte, error) {
	_, valuer := value.(driver.Valuer)
	if !valuer && reflect.Indirect(reflect.ValueOf(value)).Kind() != reflect.String {
		return nil, errors.ErrUnsupported
	}
	text, err := e.types.Encode(oid, pgtype.TextFormatCode, value, []byte{})
	if err != nil {
		return nil, err
	}
	var parsed any
	if arrayElement(e.types, oid) != nil {
		var array pgtype.Array[any] // keeps the dimensions, which []any would lose
		err = e.types.Scan(oid, pgtype.TextFormatCode, text, &array)
		parsed = array
	} else {
		err = e.types.Scan(oid, pgtype.TextFormatCode, text, &parsed)
	}
	if err != nil {
		return nil, err
	}
	return e.types.Encode(oid, pgtype.BinaryFormatCode, parsed, buf)
}

// ArrayOIDs returns the type of each array parameter.
func (e *Encoder) ArrayOIDs() []uint32 {
	oids := make([]uint32, len(e.columns))
	for i, c := range e.columns {
		oids[i] = c.ArrayOID
		if e.Text {
			oids[i] = pgtype.TextArrayOID
		}
	}
	return oids
}
