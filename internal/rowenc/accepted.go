package rowenc

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

// Accepted reports whether a server whose encoding is UTF8 is sure to take every cell in the
// buffer as a value of its wire type. It says no for types that it does not know.
func (e *Encoder) Accepted(b *Buffer) bool {
	if e.Text {
		return false
	}
	for data := b.Data; len(data) > 0; {
		data = data[2:]
		for i := range e.columns {
			cell, rest, null := cut(data)
			data = rest
			if !null && !accepted(e.columns[i].OID, cell[4:]) {
				return false
			}
		}
	}
	return true
}

// The years 1 to 9999, in microseconds and in days from the year 2000.
const (
	minMicroseconds = -63_082_281_600_000_000
	maxMicroseconds = 252_455_616_000_000_000
	minDays         = -730_119
	maxDays         = 2_921_940
)

func accepted(oid uint32, value []byte) bool {
	switch oid {
	case pgtype.BoolOID:
		return len(value) == 1
	case pgtype.Int2OID:
		return len(value) == 2
	case pgtype.Int4OID, pgtype.Float4OID:
		return len(value) == 4
	case pgtype.Int8OID, pgtype.Float8OID:
		return len(value) == 8
	case pgtype.UUIDOID:
		return len(value) == 16
	case pgtype.ByteaOID:
		return true
	case pgtype.TextOID, pgtype.VarcharOID:
		return utf8.Valid(value) && bytes.IndexByte(value, 0) < 0
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		if len(value) != 8 {
			return false
		}
		microseconds := int64(binary.BigEndian.Uint64(value))
		return microseconds >= minMicroseconds && microseconds <= maxMicroseconds
	case pgtype.DateOID:
		if len(value) != 4 {
			return false
		}
		days := int32(binary.BigEndian.Uint32(value))
		return days >= minDays && days <= maxDays
	}
	return false
}
