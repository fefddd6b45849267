package rowenc

import (
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// Buffer holds encoded rows in the layout of binary COPY: a column count, then
// each cell behind its length. The zero value is empty.
type Buffer struct {
	Data  []byte
	Rows  int // in Data
	Total int // since Reset, including those that Drain has removed

	arrays [][]byte
	text   []byte
}

// keepBytes is the most memory that a buffer holds on to between loads.
const keepBytes = 256 << 10

// Reset empties the buffer.
func (b *Buffer) Reset() {
	held := cap(b.Data) + cap(b.text)
	for _, array := range b.arrays[:cap(b.arrays)] {
		held += cap(array)
	}
	if held > keepBytes {
		*b = Buffer{}
	}
	b.Data = b.Data[:0]
	b.Rows = 0
	b.Total = 0
}

// cut splits off the first cell, with its length word.
func cut(data []byte) (cell, rest []byte, null bool) {
	n := int32(binary.BigEndian.Uint32(data))
	end := 4 + max(int(n), 0)
	return data[:end], data[end:], n < 0
}

// A binary array has a header of five words. The last byte of the second says whether it holds NULLs.
const (
	arrayHeader = 20
	nullFlag    = 7
)

// Arrays returns one binary array per column, valid until the buffer is next used.
func (e *Encoder) Arrays(b *Buffer) [][]byte {
	arrays := slices.Grow(b.arrays[:0], len(e.columns))[:len(e.columns)]
	for i, c := range e.columns {
		if e.Text {
			c.OID = pgtype.TextOID
		}
		a := slices.Grow(arrays[i][:0], arrayHeader+len(b.Data)/len(arrays))
		// Dimensions, whether it holds NULLs, element type, length, lower bound.
		for _, word := range [...]uint32{1, 0, c.OID, uint32(b.Rows), 1} {
			a = binary.BigEndian.AppendUint32(a, word)
		}
		arrays[i] = a
	}
	for data := b.Data; len(data) > 0; {
		data = data[2:]
		for i := range arrays {
			cell, rest, null := cut(data)
			data = rest
			switch {
			case null:
				arrays[i][nullFlag] = 1
				arrays[i] = append(arrays[i], cell...)
			case e.MarksNulls(i):
				arrays[i] = appendMarked(arrays[i], cell)
			default:
				arrays[i] = append(arrays[i], cell...)
			}
		}
	}
	b.arrays = arrays
	return arrays
}

// HasNull reports whether any cell in the buffer is NULL.
func (e *Encoder) HasNull(b *Buffer) bool {
	for data := b.Data; len(data) > 0; {
		data = data[2:]
		for range e.columns {
			_, rest, null := cut(data)
			if null {
				return true
			}
			data = rest
		}
	}
	return false
}

// Literal returns an array of text cells, as Arrays makes it, in the text format. The server
// reads its NULLs as such only while array_nulls is on.
func Literal(array []byte) string { return LiteralWith(array, "NULL") }

// LiteralWith is Literal with another word for NULL. If that is empty, NULLs are left out.
func LiteralWith(array []byte, nullWord string) string {
	out := append(make([]byte, 0, len(array)), '{')
	for data := array[arrayHeader:]; len(data) > 0; {
		cell, rest, null := cut(data)
		data = rest
		if null && nullWord == "" {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		if null {
			out = append(out, nullWord...)
		} else {
			out = appendQuoted(out, cell[4:])
		}
	}
	return string(append(out, '}'))
}

func appendQuoted(out, text []byte) []byte {
	out = append(out, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			out = append(out, '\\')
		}
		out = append(out, c)
	}
	return append(out, '"')
}

// CopyHeader returns what COPY data starts with.
func (e *Encoder) CopyHeader() []byte {
	if e.Text {
		return nil
	}
	return []byte("PGCOPY\n\377\r\n\000" + "\000\000\000\000" + "\000\000\000\000")
}

// Drain removes the buffer's rows and returns them as COPY data, valid until the
// buffer is next used.
func (e *Encoder) Drain(b *Buffer) []byte {
	data := b.Data
	b.Data = data[:0]
	b.Rows = 0
	if !e.Text {
		return data
	}
	out := b.text[:0]
	for len(data) > 0 {
		data = data[2:]
		for range e.columns {
			cell, rest, null := cut(data)
			data = rest
			if null {
				out = append(out, `\N`...)
			}
			out = append(appendEscaped(out, cell[4:]), '\t')
		}
		out[len(out)-1] = '\n'
	}
	b.text = out
	return out
}

func appendEscaped(out, text []byte) []byte {
	for _, c := range text {
		switch c {
		case '\\':
			out = append(out, `\\`...)
		case '\t':
			out = append(out, `\t`...)
		case '\n':
			out = append(out, `\n`...)
		case '\r':
			out = append(out, `\r`...)
		default:
			out = append(out, c)
		}
	}
	return out
}

// TakeArrays is Arrays for a caller that keeps them.
func (e *Encoder) TakeArrays(b *Buffer) [][]byte {
	arrays := e.Arrays(b)
	b.arrays = nil
	return arrays
}
