package pgtempsql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// pgxRows gives database/sql the result of a query that stdlib did not send. Its values and
// column types are those that stdlib would give.
type pgxRows struct {
	rows      pgx.Rows
	types     *pgtype.Map
	fields    []pgconn.FieldDescription
	statement *statement
	// peeked is set while rows stands on a row that Next has yet to return.
	peeked bool
}

// binaryFormats lists the types that have a Go type in database/sql. The rest come as text.
var binaryFormats = pgx.QueryResultFormatsByOID{
	pgtype.BoolOID: pgx.BinaryFormatCode, pgtype.ByteaOID: pgx.BinaryFormatCode,
	pgtype.Int2OID: pgx.BinaryFormatCode, pgtype.Int4OID: pgx.BinaryFormatCode, pgtype.Int8OID: pgx.BinaryFormatCode,
	pgtype.Float4OID: pgx.BinaryFormatCode, pgtype.Float8OID: pgx.BinaryFormatCode,
	pgtype.DateOID: pgx.BinaryFormatCode, pgtype.TimestampOID: pgx.BinaryFormatCode, pgtype.TimestamptzOID: pgx.BinaryFormatCode,
	pgtype.OIDOID: pgx.BinaryFormatCode, pgtype.CIDOID: pgx.BinaryFormatCode, pgtype.XIDOID: pgx.BinaryFormatCode,
}

// queryWithLoad sends the statement through the session's Sender.
func queryWithLoad(ctx context.Context, st *statement, types *pgtype.Map) (driver.Rows, error) {
	rows, err := st.Sender().Query(ctx, st.text, append([]any{binaryFormats}, st.args...)...)
	if err != nil {
		return nil, badConnIfUnsent(err)
	}
	// The columns, and most errors, come with the first row.
	peeked := rows.Next()
	if err := rows.Err(); err != nil {
		rows.Close()
		return nil, err
	}
	return &pgxRows{rows: rows, types: types, fields: rows.FieldDescriptions(), statement: st, peeked: peeked}, nil
}

func (r *pgxRows) Close() error {
	r.rows.Close()
	return r.statement.finish(r.rows.Err())
}

func (r *pgxRows) Next(dest []driver.Value) (err error) {
	if !r.peeked && !r.rows.Next() {
		return cmp.Or(r.rows.Err(), io.EOF)
	}
	r.peeked = false
	for i, raw := range r.rows.RawValues() {
		dest[i], err = r.decode(r.fields[i], raw)
		if err != nil {
			return fmt.Errorf("convert field %d failed: %w", i, err)
		}
	}
	return nil
}

func (r *pgxRows) decode(field pgconn.FieldDescription, raw []byte) (driver.Value, error) {
	if raw == nil {
		return nil, nil
	}
	oid := field.DataTypeOID
	switch oid {
	case pgtype.JSONOID, pgtype.JSONBOID, pgtype.XMLOID:
		return scanAs[[]byte](r.types, field, raw)
	case pgtype.Float4OID:
		narrow, err := scanAs[float32](r.types, field, raw)
		return float64(narrow), err
	}
	known, ok := r.types.TypeForOID(oid)
	if ok && binaryFormats[oid] == pgx.BinaryFormatCode {
		return known.Codec.DecodeDatabaseSQLValue(r.types, oid, field.Format, raw)
	}
	return scanAs[string](r.types, field, raw)
}

func scanAs[T any](types *pgtype.Map, field pgconn.FieldDescription, raw []byte) (value T, err error) {
	err = types.Scan(field.DataTypeOID, field.Format, raw, &value)
	return value, err
}

func (r *pgxRows) Columns() []string {
	names := make([]string, len(r.fields))
	for i, field := range r.fields {
		names[i] = field.Name
	}
	return names
}

func (r *pgxRows) ColumnTypeDatabaseTypeName(i int) string {
	oid := r.fields[i].DataTypeOID
	known, ok := r.types.TypeForOID(oid)
	if !ok {
		return strconv.FormatUint(uint64(oid), 10)
	}
	return strings.ToUpper(known.Name)
}

var scanTypes = map[uint32]reflect.Type{
	pgtype.BoolOID:        reflect.TypeFor[bool](),
	pgtype.ByteaOID:       reflect.TypeFor[[]byte](),
	pgtype.Int2OID:        reflect.TypeFor[int16](),
	pgtype.Int4OID:        reflect.TypeFor[int32](),
	pgtype.Int8OID:        reflect.TypeFor[int64](),
	pgtype.Float4OID:      reflect.TypeFor[float32](),
	pgtype.Float8OID:      reflect.TypeFor[float64](),
	pgtype.NumericOID:     reflect.TypeFor[float64](),
	pgtype.DateOID:        reflect.TypeFor[time.Time](),
	pgtype.TimestampOID:   reflect.TypeFor[time.Time](),
	pgtype.TimestamptzOID: reflect.TypeFor[time.Time](),
}

func (r *pgxRows) ColumnTypeScanType(i int) reflect.Type {
	return cmp.Or(scanTypes[r.fields[i].DataTypeOID], reflect.TypeFor[string]())
}

// How PostgreSQL encodes a type modifier.
const (
	noModifier   = -1
	headerSize   = 4      // added to the length of a string type, and to a numeric's precision and scale
	lowHalf      = 0xffff // a numeric's scale, or the digits that a time keeps after the point
	microseconds = 6      // those digits, if the low half has every bit set
)

func (r *pgxRows) ColumnTypeLength(i int) (length int64, ok bool) {
	length = int64(r.fields[i].TypeModifier)
	switch r.fields[i].DataTypeOID {
	case pgtype.VarcharOID, pgtype.BPCharOID:
		length -= headerSize
	case pgtype.TextOID, pgtype.ByteaOID, pgtype.VarbitOID:
	default:
		return 0, false
	}
	if length < 0 {
		return math.MaxInt64, true
	}
	return length, true
}

func (r *pgxRows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	modifier := int64(r.fields[i].TypeModifier)
	switch r.fields[i].DataTypeOID {
	case pgtype.NumericOID:
		if modifier == noModifier {
			return 0, 0, false
		}
		modifier -= headerSize
		return modifier >> 16, modifier & lowHalf, true
	case pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.TimeOID, pgtype.TimetzOID, pgtype.IntervalOID:
		return 0, min(modifier&lowHalf, microseconds), true
	default:
		return 0, 0, false
	}
}
