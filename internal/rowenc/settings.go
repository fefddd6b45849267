package rowenc

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// The server reads text by its settings. This file keeps them from changing what we wrote.

// NullMarker stands for a NULL element in the text of an array, because with array_nulls off
// no spelling of NULL is left. SQL turns it back. It is random, so that no value equals it.
var NullMarker = "pgtemp_null_" + rand.Text()

// arrayElement returns the type of a column's elements, or nil if it is not an array.
func arrayElement(types *pgtype.Map, oid uint32) *pgtype.Type {
	pgType, ok := types.TypeForOID(oid)
	if !ok {
		return nil
	}
	array, ok := pgType.Codec.(*pgtype.ArrayCodec)
	if !ok {
		return nil
	}
	return array.ElementType
}

// IsArray reports whether the ith column holds arrays.
func (e *Encoder) IsArray(i int) bool { return e.columns[i].element != nil }

// HoldsJSON reports whether the ith column holds arrays of JSON.
func (e *Encoder) HoldsJSON(i int) bool {
	if !e.IsArray(i) {
		return false
	}
	switch e.columns[i].element.Codec.(type) {
	case *pgtype.JSONCodec, *pgtype.JSONBCodec:
		return true
	}
	return false
}

// MarksNulls reports whether Arrays puts NullMarker into the cells of the ith column. An
// array of boxes has another delimiter, and no box can be mistaken for NULL.
func (e *Encoder) MarksNulls(i int) bool {
	return e.Text && e.IsArray(i) && e.columns[i].OID != pgtype.BoxArrayOID
}

// appendMarked appends a cell that holds the text of an array, with NullMarker for each NULL element.
func appendMarked(out, cell []byte) []byte {
	start := len(out)
	out = append(out, cell[:4]...)
	for text := cell[4:]; len(text) > 0; {
		end := elementEnd(text)
		if bytes.EqualFold(bytes.TrimSpace(text[:end]), []byte("NULL")) {
			out = append(out, NullMarker...)
		} else {
			out = append(out, text[:end]...)
		}
		if end == len(text) {
			break
		}
		out = append(out, text[end])
		text = text[end+1:]
	}
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	return out
}

// elementEnd returns the index of the first brace or comma that is not quoted or escaped.
func elementEnd(text []byte) int {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			quoted = !quoted
		case '{', '}', ',':
			if !quoted {
				return i
			}
		}
	}
	return len(text)
}

// holdsIntervalFields reports whether a Go type is pgtype.Interval, or arrays of it, or the like.
func holdsIntervalFields(t reflect.Type) bool {
	const maxDepth = 8 // a type can be a slice of itself
	for range maxDepth {
		if t.Implements(reflect.TypeFor[pgtype.IntervalValuer]()) {
			return true
		}
		if t.Kind() != reflect.Pointer && t.Kind() != reflect.Slice && t.Kind() != reflect.Array {
			return false
		}
		t = t.Elem()
	}
	return false
}

// signFields gives a sign to each later field of the intervals in buf[start:]. Under
// IntervalStyle sql_standard, a leading minus applies to every field unless another has a sign.
func signFields(buf []byte, start int) []byte {
	text := slices.Clone(buf[start:])
	buf = buf[:start]
	for i, c := range text {
		if i > 0 && text[i-1] == ' ' && '0' <= c && c <= '9' {
			buf = append(buf, '+')
		}
		buf = append(buf, c)
	}
	return buf
}

// readBySettings reports whether DateStyle, IntervalStyle or TimeZone can decide what a string
// means as a value of the type. Only the server can read such a string.
func readBySettings(types *pgtype.Map, oid uint32) bool {
	element := arrayElement(types, oid)
	if element != nil {
		oid = element.OID
	}
	switch oid {
	case pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.IntervalOID,
		pgtype.DaterangeOID, pgtype.TsrangeOID, pgtype.TstzrangeOID,
		pgtype.DatemultirangeOID, pgtype.TsmultirangeOID, pgtype.TstzmultirangeOID:
		return true
	}
	return false
}

// SplitsCharacters reports whether a byte of a character can be ASCII's backslash in a client encoding.
func SplitsCharacters(clientEncoding string) bool {
	switch clientEncoding {
	case "SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "GB18030", "JOHAB":
		return true
	}
	return false
}

var errSplitCharacter = errors.New("under this client_encoding a byte of a character would be escaped as a backslash; use UTF8")

// CheckCharacters refuses the buffer's last row, which starts at offset, if escaping its text
// could break a character of an encoding for which SplitsCharacters holds.
func (e *Encoder) CheckCharacters(b *Buffer, offset int) error {
	data := b.Data[offset+2:]
	for _, c := range e.columns {
		cell, rest, _ := cut(data)
		data = rest
		holdsText := e.Text || IsText(c.OID) || c.element != nil && IsText(c.element.OID)
		for i := 5; holdsText && i < len(cell); i++ {
			if cell[i] == '\\' && cell[i-1] >= 0x80 {
				return &ValueError{b.Total, c.Name, errSplitCharacter}
			}
		}
	}
	return nil
}
