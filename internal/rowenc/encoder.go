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

// Column is what an encoder needs to know of a column.
type Column struct {
	Name string
	// GoType is the type of the values, or nil if each has its own.
	GoType reflect.Type
	Wire
}

type column struct {
	Column
	plain    bool // the Go kind alone says how to encode it
	nullable bool // it is one of database/sql's wrappers, whose Value method would blur the type inside
	pointer  bool // only the value's address has the Value method
}

// NewEncoder returns a binary encoder if every column allows it, and a text one if
// not or if text is set. With arrays set, its rows can become array parameters.
func NewEncoder(types *pgtype.Map, columns []Column, arrays, text bool) *Encoder {
	e := &Encoder{Text: text, types: types}
	for _, given := range columns {
		c := newColumn(given)
		if !c.Binary || arrays && c.ArrayOID == 0 || c.GoType != nil && spelledOut(types, c.GoType, c.OID) {
			e.Text = true
		}
		e.columns = append(e.columns, c)
	}
	return e
}

func newColumn(given Column) column {
	c := column{Column: given}
	if c.GoType == nil {
		return c
	}
	inner, wrapped := nullWrapped(indirect(c.GoType))
	if wrapped && indirect(c.GoType).PkgPath() == "database/sql" {
		c.nullable = true
		c.GoType = inner
	}
	t := indirect(c.GoType)
	c.plain = reflect.PointerTo(t).NumMethod() == 0 && basicTypes[t.Kind()] != ""
	c.pointer = isValuer(c.GoType) && !c.GoType.Implements(valuerType)
	return c
}

// spelledOut reports whether values may come as literals that only the server can be
// trusted to read, such as strings for a date column.
func spelledOut(types *pgtype.Map, t reflect.Type, oid uint32) bool {
	if oid == pgtype.Float4ArrayOID && t != reflect.TypeFor[[]float32]() {
		return true // pgx's binary format would store Infinity for what is out of range
	}
	pgType, _ := types.TypeForOID(oid)
	zero := reflect.Zero(t).Interface()
	if t.Kind() == reflect.Pointer {
		zero = reflect.New(t.Elem()).Interface()
	}
	if t = indirect(t); pgType.Codec.PlanEncode(types, oid, pgtype.BinaryFormatCode, reflect.Zero(t).Interface()) != nil && t.Kind() != reflect.Interface {
		return false
	}
	if inner, ok := nullWrapped(t); ok {
		return spelledOut(types, inner, oid)
	}
	if isValuer(t) || t.Kind() == reflect.Interface {
		return !isText(oid) && oid != pgtype.UUIDOID && oid != pgtype.JSONBOID
	}
	if array, ok := pgType.Codec.(*pgtype.ArrayCodec); ok && t.Kind() == reflect.Slice {
		if elem := t.Elem(); elem.Kind() != reflect.Slice || elem.Elem().Kind() == reflect.Uint8 {
			oid = array.ElementType.OID // the last dimension
		}
		return spelledOut(types, t.Elem(), oid)
	}
	return t.Kind() == reflect.String && !isText(oid) || types.PlanEncode(oid, pgtype.BinaryFormatCode, zero) == nil
}

func isText(oid uint32) bool {
	return oid == pgtype.TextOID || oid == pgtype.VarcharOID || oid == pgtype.BPCharOID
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

// unwrap returns the zero Value for a NULL that takes no codec to recognise.
func (c *column) unwrap(v reflect.Value) reflect.Value {
	if !v.IsValid() {
		return v
	}
	if c.nullable {
		v = reflect.Indirect(v)
		if !v.IsValid() || !v.Field(1).Bool() {
			return reflect.Value{}
		}
		v = v.Field(0)
	}
	if c.pointer && v.CanAddr() {
		return v.Addr()
	}
	if c.plain && v.Kind() == reflect.Pointer {
		return v.Elem()
	}
	return v
}

// encode appends a value, or returns nil for NULL.
func (e *Encoder) encode(buf []byte, c *column, v reflect.Value) ([]byte, error) {
	if c.plain || c.GoType == nil && v.Type().NumMethod() == 0 {
		if out := e.encodePlain(buf, c.OID, v); out != nil {
			return out, nil
		}
	}
	if c.OID == pgtype.Float4OID && v.CanFloat() && reflect.TypeFor[float32]().OverflowFloat(v.Float()) {
		return nil, errors.New("out of range for type real") // pgx's binary format would store Infinity
	}
	value := v.Interface()
	if v = reflect.Indirect(v); c.OID == pgtype.ByteaOID && v.Kind() == reflect.Array && v.CanAddr() && v.Type().Elem().Kind() == reflect.Uint8 && !isValuer(v.Type()) {
		value = v.Bytes() // a hash, say
	}
	if e.Text {
		out, err := e.types.Encode(c.OID, pgtype.TextFormatCode, value, buf)
		if c.OID == pgtype.UUIDOID && len(out)-len(buf) == 16 && isBytes(value) {
			out = hex.AppendEncode(buf, slices.Clone(out[len(buf):])) // pgx passes raw bytes through
		}
		return out, err
	}
	out, err := e.types.Encode(c.OID, pgtype.BinaryFormatCode, value, buf)
	if err == nil {
		return out, nil
	}
	if out, parseErr := e.encodeLiteral(buf, c.OID, value); parseErr == nil {
		return out, nil
	}
	return nil, err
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
	case v.Kind() == reflect.String && (e.Text || isText(oid)):
		return append(buf, v.String()...)
	case e.Text:
	case oid == pgtype.Int8OID && v.CanInt():
		return binary.BigEndian.AppendUint64(buf, uint64(v.Int()))
	case oid == pgtype.Int4OID && v.Kind() == reflect.Int32:
		return binary.BigEndian.AppendUint32(buf, uint32(v.Int()))
	case oid == pgtype.Float8OID && v.Kind() == reflect.Float64:
		return binary.BigEndian.AppendUint64(buf, math.Float64bits(v.Float()))
	}
	return nil
}

// encodeLiteral takes a value of unforeseen type through its text form, as pgx's CopyFrom does.
func (e *Encoder) encodeLiteral(buf []byte, oid uint32, value any) ([]byte, error) {
	if _, valuer := value.(driver.Valuer); !valuer && reflect.Indirect(reflect.ValueOf(value)).Kind() != reflect.String {
		return nil, errors.ErrUnsupported
	}
	text, err := e.types.Encode(oid, pgtype.TextFormatCode, value, []byte{})
	if err != nil {
		return nil, err
	}
	var parsed any
	if pgType, _ := e.types.TypeForOID(oid); pgType.Name[0] == '_' {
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
		if oids[i] = c.ArrayOID; e.Text {
			oids[i] = pgtype.TextArrayOID
		}
	}
	return oids
}
