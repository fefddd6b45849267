package relation

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
)

// paramColumn encodes one column of Params. pgx sends some values of a type in binary and others
// as text, and only the server can be trusted to read text. So there is an array for each format,
// which has NULL where the value is in the other.
type paramColumn struct {
	typeMap *pgtype.Map
	oid     uint32
	format  int16 // the one that pgx prefers for the type
	// textOnly is set if there is no array type to carry binary values.
	textOnly bool
	// isString is set for a type whose two formats are the same.
	isString bool
	// isInt8 is set for bigint with pgx's own codec.
	isInt8 bool
	// isSet is set if the arrays need not line up, so that no NULL marks a value of the other.
	isSet bool

	binary, text paramArray
}

func newParamColumn(typeMap *pgtype.Map, t catalog.ParamType, rows int, untyped bool) *paramColumn {
	c := &paramColumn{typeMap: typeMap, binary: newParamArray(t.OID, rows), text: newParamArray(pgtype.TextOID, rows)}
	if untyped {
		c.textOnly = true
		return c
	}
	c.oid = t.OID
	c.format = typeMap.FormatCodeForOID(t.OID)
	c.textOnly = !t.Builtin() || typeMap.FormatCodeForOID(t.ArrayOID) != pgtype.BinaryFormatCode
	c.isString = rowenc.IsText(t.OID)
	if known, ok := typeMap.TypeForOID(t.OID); ok {
		_, c.isInt8 = known.Codec.(pgtype.Int8Codec)
	}
	return c
}

// addEvery adds the first of the values, and every step'th one after it.
func (c *paramColumn) addEvery(values []any, step int) error {
	for at := 0; at < len(values); at += step {
		if err := c.add(values[at]); err != nil {
			return fmt.Errorf("row %d of the list: %w", 1+at/step, err)
		}
	}
	return nil
}

// add follows pgx's ExtendedQueryBuilder: a string is text, and anything else is in
// the type's preferred format or, failing that, the other.
func (c *paramColumn) add(value any) error {
	if c.textOnly {
		return c.addAs(pgtype.TextFormatCode, c.asInBinary(value))
	}
	if n, ok := plainInt(value); ok && c.isInt8 {
		c.binary.addInt8(n)
		c.pad(&c.text)
		return nil
	}
	preferred := c.format
	switch value.(type) {
	case string, *string:
		preferred = pgtype.TextFormatCode
	}
	err := c.addAs(preferred, value)
	if err == nil {
		return nil
	}
	other := int16(pgtype.TextFormatCode)
	if preferred == pgtype.TextFormatCode {
		other = pgtype.BinaryFormatCode
	}
	if c.addAs(other, value) == nil {
		return nil
	}
	return err
}

// asInBinary returns an array as it would have arrived in binary, where its text would say
// something else: pgx narrows a float64 to a real, and takes 16 bytes for a UUID, only in binary.
func (c *paramColumn) asInBinary(value any) any {
	if c.oid != pgtype.Float4ArrayOID && c.oid != pgtype.UUIDArrayOID {
		return value
	}
	data, err := c.typeMap.Encode(c.oid, pgtype.BinaryFormatCode, value, nil)
	if err != nil {
		return value // pgx would send it as text too
	}
	var array pgtype.Array[any]
	if err := c.typeMap.Scan(c.oid, pgtype.BinaryFormatCode, data, &array); err != nil {
		return value
	}
	return array
}

// plainInt recognises the commonest keys, to spare them pgx's search for an encoding.
func plainInt(value any) (int64, bool) {
	switch n := value.(type) {
	case int64:
		return n, true
	case int:
		return int64(n), true
	case uint:
		return int64(n), uint64(n) <= math.MaxInt64
	}
	return 0, false
}

func (c *paramColumn) addAs(format int16, value any) error {
	array, other := &c.text, &c.binary
	if !c.textOnly && (format == pgtype.BinaryFormatCode || c.isString) {
		array, other = other, array
	}
	start := len(array.data)
	data, err := c.typeMap.Encode(c.oid, format, value, append(array.data, 0, 0, 0, 0))
	switch {
	case err != nil:
		return err
	case len(data) > maxArrays.Bytes:
		// From 4 GB a length would wrap around, and the rest of its value be read as more elements.
		return fmt.Errorf("an array would pass %d MB", maxArrays.Bytes>>20)
	case data == nil:
		array.addNull()
	default:
		binary.BigEndian.PutUint32(data[start:], uint32(len(data)-start-4))
		array.data = data
		array.length++
		array.hasValues = true
	}
	c.pad(other)
	return nil
}

// pad marks the place of a value that went into the other array.
func (c *paramColumn) pad(array *paramArray) {
	if !c.isSet {
		array.addNull()
	}
}

// arrays returns the arrays that are needed, and nil for one that is not. The second holds text.
func (c *paramColumn) arrays() (binaryArray, textArray []byte) {
	needsBinary, needsText := c.binary.hasValues, c.text.hasValues
	if c.isSet {
		needsBinary, needsText = c.binary.length > 0, c.text.length > 0
	}
	switch {
	case needsBinary && needsText:
		return c.binary.bytes(), c.text.bytes()
	case c.textOnly || needsText:
		return nil, c.text.bytes()
	}
	return c.binary.bytes(), nil
}

// paramArray is an array in PostgreSQL's binary format.
type paramArray struct {
	data      []byte
	length    uint32
	hasNulls  bool
	hasValues bool // other than NULL
}

func newParamArray(elementOID uint32, capacity int) paramArray {
	data := make([]byte, 0, 20+12*capacity)
	// Dimensions, whether it may hold NULLs, element type, length, lower bound.
	for _, word := range [...]uint32{1, 1, elementOID, 0, 1} {
		data = binary.BigEndian.AppendUint32(data, word)
	}
	return paramArray{data: data}
}

// bytes returns the array, with its length filled in.
func (a *paramArray) bytes() []byte {
	const lengthOffset = 12
	binary.BigEndian.PutUint32(a.data[lengthOffset:], a.length)
	return a.data
}

func (a *paramArray) addNull() {
	a.data = binary.BigEndian.AppendUint32(a.data, math.MaxUint32)
	a.length++
	a.hasNulls = true
}

func (a *paramArray) addInt8(n int64) {
	a.data = binary.BigEndian.AppendUint32(a.data, 8)
	a.data = binary.BigEndian.AppendUint64(a.data, uint64(n))
	a.length++
	a.hasValues = true
}
