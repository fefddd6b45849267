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
	b.Data, b.Rows, b.Total = b.Data[:0], 0, 0
}

// cut splits off the first cell, with its length word.
func cut(data []byte) (cell, rest []byte, null bool) {
	n := int32(binary.BigEndian.Uint32(data))
	end := 4 + max(int(n), 0)
	return data[:end], data[end:], n < 0
}

// Arrays returns one binary array per column, valid until the buffer is next used.
func (e *Encoder) Arrays(b *Buffer) [][]byte {
	arrays := slices.Grow(b.arrays[:0], len(e.columns))[:len(e.columns)]
	for i, c := range e.columns {
		if e.Text {
			c.OID = pgtype.TextOID
		}
		a := slices.Grow(arrays[i][:0], 20+len(b.Data)/len(arrays))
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
			if arrays[i], data = append(arrays[i], cell...), rest; null {
				arrays[i][7] = 1
			}
		}
	}
	b.arrays = arrays
	return arrays
}

// Literal returns an array of text cells, as Arrays makes it, in the text format.
func Literal(array []byte) string {
	out := append(make([]byte, 0, len(array)), '{')
	for data := array[20:]; len(data) > 0; {
		cell, rest, null := cut(data)
		if data = rest; null {
			out = append(out, "NULL"...)
		} else {
			out = append(out, '"')
			for _, c := range cell[4:] {
				if c == '"' || c == '\\' {
					out = append(out, '\\')
				}
				out = append(out, c)
			}
			out = append(out, '"')
		}
		if len(data) > 0 {
			out = append(out, ',')
		}
	}
	return string(append(out, '}'))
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
	b.Data, b.Rows = data[:0], 0
	if !e.Text {
		return data
	}
	out := b.text[:0]
	for len(data) > 0 {
		data = data[2:]
		for range e.columns {
			cell, rest, null := cut(data)
			if data = rest; null {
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
