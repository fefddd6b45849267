// Package rowset is the one form in which rows reach pgtemp: columns, then values.
//
// [Slice] and [Seq] read structs and single values, and [Copy] reads a pgx source.
// Anything else, such as an ORM's models, needs only to implement [Source].
package rowset

import (
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Source is a sequence of rows that all have the same columns.
type Source interface {
	// Columns describes the values of a row. The caller must not change the result.
	Columns() ([]Column, error)
	// Len returns the number of rows, or -1 for a stream, which can be read only once.
	Len() int
	// Each calls yield for every row, on the caller's goroutine, and stops at its first
	// error. A row has one value for each column, and is valid only during the call. The
	// zero Value is NULL. A value that can be set belongs to the user's own row.
	Each(yield func(row []reflect.Value) error) error
}

// Column describes one value of a row.
type Column struct {
	// Name is empty if the rows are single values that have not been given one.
	Name string
	// Type is the column's type as SQL spells it. If it is empty, the type comes from
	// where the rows are used or, failing that, from GoType.
	Type string
	// Collation is spelled as in SQL too. If it is empty, the type has its own.
	Collation string
	// Like, unless it is empty, is a table as SQL spells it. If the column matches one of that
	// table's, it takes its name and, unless Type is set, its type and collation.
	Like string
	// Ordinal is set if the column holds each row's place. Rows that are appended go on counting.
	Ordinal bool
	// GoType is the type of the values, or nil if each value has its own.
	GoType reflect.Type
	// Converter, unless it is nil, may change the values once the column's type is known.
	Converter Converter
	// Field and Tag are those of the struct field that holds the values, if one does.
	Field string
	Tag   reflect.StructTag
}

// DefaultName is the name of a column that has none of its own.
const DefaultName = "value"

// Slice returns the rows of a slice of structs, pointers to structs, or single values.
// A []Source of one element stands for that source, so a helper that takes a slice takes any rows.
func Slice[T any](rows []T) Source {
	sources, ok := any(rows).([]Source)
	if ok && len(sources) == 1 {
		return sources[0]
	}
	return &slice{record: recordOf(reflect.TypeFor[T]()), rows: reflect.ValueOf(rows)}
}

type slice struct {
	*record
	rows reflect.Value
}

func (s *slice) Len() int { return s.rows.Len() }

func (s *slice) Each(yield func([]reflect.Value) error) error {
	values := make([]reflect.Value, len(s.columns))
	for i := range s.rows.Len() {
		if err := s.split(s.rows.Index(i), i+1, values); err != nil {
			return err
		}
		if err := yield(values); err != nil {
			return err
		}
	}
	return nil
}

// Seq is Slice for a stream. Its first error ends it.
func Seq[T any](rows iter.Seq2[T, error]) Source {
	return &seq[T]{record: recordOf(reflect.TypeFor[T]()), rows: rows}
}

type seq[T any] struct {
	*record
	rows iter.Seq2[T, error]
}

func (*seq[T]) Len() int { return -1 }

func (s *seq[T]) Each(yield func([]reflect.Value) error) error {
	var current T
	addressable := reflect.ValueOf(&current).Elem()
	values := make([]reflect.Value, len(s.columns))
	number := 0
	for row, err := range s.rows {
		number++
		if err != nil {
			return readError(number, err)
		}
		current = row
		if err := s.split(addressable, number, values); err != nil {
			return err
		}
		if err := yield(values); err != nil {
			return err
		}
	}
	return nil
}

func readError(row int, err error) error { return fmt.Errorf("pgtemp: reading row %d: %w", row, err) }

// Copy returns the rows of a pgx source, which must have a value for each of the columns.
func Copy(columns []Column, rows pgx.CopyFromSource) Source { return &copySource{columns, rows} }

type copySource struct {
	columns []Column
	rows    pgx.CopyFromSource
}

func (s *copySource) Columns() ([]Column, error) { return s.columns, nil }
func (*copySource) Len() int                     { return -1 }

func (s *copySource) Each(yield func([]reflect.Value) error) error {
	values := make([]reflect.Value, len(s.columns))
	number := 1
	for ; s.rows.Next(); number++ {
		row, err := s.rows.Values()
		if err != nil {
			return readError(number, err)
		}
		if len(row) != len(values) {
			return readError(number, fmt.Errorf("%d values for %d columns", len(row), len(values)))
		}
		for i, value := range row {
			values[i] = reflect.ValueOf(value)
		}
		if err := yield(values); err != nil {
			return err
		}
	}
	if err := s.rows.Err(); err != nil {
		return readError(number, err)
	}
	return nil
}

// Empty returns no rows of the given columns.
func Empty(columns []Column) Source { return empty(columns) }

type empty []Column

func (e empty) Columns() ([]Column, error)           { return e, nil }
func (empty) Len() int                               { return 0 }
func (empty) Each(func([]reflect.Value) error) error { return nil }

// Edit returns the same rows with other names or types. edit changes a copy of the columns in place.
func Edit(rows Source, edit func(columns []Column) error) Source { return &edited{rows, edit} }

type edited struct {
	Source
	edit func([]Column) error
}

func (e *edited) Columns() ([]Column, error) {
	columns, err := e.Source.Columns()
	if err != nil {
		return nil, err
	}
	columns = slices.Clone(columns)
	return columns, e.edit(columns)
}

// Numbered adds a last column, which holds each row's place in the source, from 1.
func Numbered(rows Source, name string) Source { return NumberedAfter(rows, name, 0) }

// NumberedAfter is Numbered for rows that follow others.
func NumberedAfter(rows Source, name string, others int) Source { return &numbered{rows, name, others} }

type numbered struct {
	Source
	name   string
	others int
}

func (n *numbered) Columns() ([]Column, error) {
	columns, err := n.Source.Columns()
	place := Column{Name: n.name, Type: "int8", Ordinal: true, GoType: reflect.TypeFor[int64]()}
	return append(slices.Clip(columns), place), err
}

func (n *numbered) Each(yield func([]reflect.Value) error) error {
	place := int64(n.others)
	placeValue := reflect.ValueOf(&place).Elem()
	var values []reflect.Value
	return n.Source.Each(func(row []reflect.Value) error {
		place++
		values = append(values[:0], row...)
		values = append(values, placeValue)
		return yield(values)
	})
}
