package rowenc

import (
	"fmt"
	"iter"
	"reflect"

	"github.com/jackc/pgx/v5"
)

// Source is a sequence of rows.
type Source struct {
	// Record is nil for rows of []any, whose columns the caller states.
	Record *Record
	// Len is -1 for a stream, which can be read only once.
	Len int

	slice  reflect.Value
	stream func(yield func(reflect.Value) error) error
}

// FromSlice returns the rows of a slice.
func FromSlice[T any](rows []T) Source {
	return Source{Record: RecordOf(reflect.TypeFor[T]()), Len: len(rows), slice: reflect.ValueOf(rows)}
}

// FromSeq returns the rows of an iterator.
func FromSeq[T any](rows iter.Seq2[T, error]) Source {
	return Source{Record: RecordOf(reflect.TypeFor[T]()), Len: -1, stream: func(yield func(reflect.Value) error) error {
		var current T
		value, n := reflect.ValueOf(&current).Elem(), 0
		for row, err := range rows {
			if n++; err != nil {
				return fmt.Errorf("pgtemp: reading row %d: %w", n, err)
			}
			current = row
			if err := yield(value); err != nil {
				return err
			}
		}
		return nil
	}}
}

// FromCopy returns the rows of a pgx source, each of which must have width values.
func FromCopy(rows pgx.CopyFromSource, width int) Source {
	source := FromSeq(func(yield func([]any, error) bool) {
		for rows.Next() {
			values, err := rows.Values()
			if err == nil && len(values) != width {
				err = fmt.Errorf("%d values for %d columns", len(values), width)
			}
			if !yield(values, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(nil, err)
		}
	})
	source.Record = nil
	return source
}

// Each calls yield for every row, on the caller's goroutine, until it fails.
func (s *Source) Each(yield func(reflect.Value) error) error {
	if s.stream != nil {
		return s.stream(yield)
	}
	for i := range s.Len {
		if err := yield(s.slice.Index(i)); err != nil {
			return err
		}
	}
	return nil
}
