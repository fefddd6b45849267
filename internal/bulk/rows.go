package bulk

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/gopgtemp/go-pgtemp/rowset"
)

// Rows is the input of a write.
type Rows struct {
	rowset.Source
	// Omits is set if the source may give Omitted in place of a value.
	Omits bool
	// KeepsZeros is set if a zero or a nil is a value like any other, outside a serial column and the key.
	KeepsZeros bool
	// Converter, if set, changes values to suit their columns.
	Converter rowset.Converter
	// Store, if set, receives the values of Returning once the write has succeeded. Rows count from 0.
	// A value has the GoType of the source's column with that name, or else the type any.
	// Without Store, each is set on the reflect.Value that the source gave for its row and column.
	Store func(row int, column string, value reflect.Value)
	// StoreType, if set, is the type of every value that Store receives.
	StoreType reflect.Type

	// structType is the type of the rows, if they are structs. It has the tags of those embedded.
	structType reflect.Type
}

type omitted struct{}

// Omitted stands for a value that a row does not have. It is like DEFAULT in a VALUES list, so a
// stored row gets the column's default too. Only a serial keeps its value.
var Omitted = reflect.ValueOf(omitted{})

// Ready returns the slice to give to a verb of pgtemp or pgtempsql in order to write the rows
// of a source of your own, as an adapter for an ORM does.
func Ready(rows Rows) []Rows { return []Rows{rows} }

// FromSlice returns the input for a slice of structs, single values, maps or lists.
func FromSlice[T any](spec *Spec, rows []T) (Rows, error) {
	switch rows := any(rows).(type) {
	case []Rows:
		return rows[0], nil
	case []map[string]any:
		var first map[string]any
		if len(rows) > 0 {
			first = rows[0]
		}
		return fromMaps(first, withoutErrors(rows), len(rows), &rows), nil
	case [][]any:
		return fromLists(spec, withoutErrors(rows), len(rows), &rows)
	}
	return Rows{Source: rowset.Slice(rows), structType: reflect.TypeFor[T]()}, nil
}

// WithSeq calls use with the input for a stream.
func WithSeq[T any](spec *Spec, rows iter.Seq2[T, error], use func(Rows) error) error {
	switch rows := any(rows).(type) {
	case iter.Seq2[map[string]any, error]:
		return withMapSeq(spec, rows, use)
	case iter.Seq2[[]any, error]:
		var kept [][]any
		input, err := fromLists(spec, keeping(spec, rows, &kept), -1, &kept)
		if err != nil {
			return err
		}
		return use(input)
	}
	rowType := reflect.TypeFor[T]()
	if len(spec.Returning) > 0 && (rowType.Kind() != reflect.Pointer || rowType.Elem().Kind() != reflect.Struct) {
		return fmt.Errorf("pgtemp: Returning would write into copies of the rows; stream pointers to structs, not %s", rowType)
	}
	return use(Rows{Source: rowset.Seq(rows), structType: rowType})
}

// withMapSeq reads the first map ahead, because its keys are the columns.
func withMapSeq(spec *Spec, rows iter.Seq2[map[string]any, error], use func(Rows) error) error {
	var kept []map[string]any
	next, stop := iter.Pull2(keeping(spec, rows, &kept))
	defer stop()
	first, err, more := next()
	if err != nil {
		return fmt.Errorf("pgtemp: reading row 1: %w", err)
	}
	length := 0
	if more {
		length = -1
	}
	all := func(yield func(map[string]any, error) bool) {
		row := first
		for more && yield(row, err) {
			row, err, more = next()
		}
	}
	return use(fromMaps(first, all, length, &kept))
}

func fromMaps(first map[string]any, rows iter.Seq2[map[string]any, error], length int, kept *[]map[string]any) Rows {
	return Rows{
		Source: rowset.Maps(slices.Sorted(maps.Keys(first)), rows, length),
		Store:  func(row int, column string, value reflect.Value) { (*kept)[row][column] = value.Interface() },
	}
}

func fromLists(spec *Spec, rows iter.Seq2[[]any, error], length int, kept *[][]any) (Rows, error) {
	names := spec.Columns
	if len(names) == 0 {
		return Rows{}, errors.New("pgtemp: rows of []any need Columns to name their values, in order")
	}
	for _, name := range spec.Returning {
		if !slices.Contains(names, name) {
			return Rows{}, fmt.Errorf("pgtemp: Returning has no place for %q in rows of []any; add it to Columns", name)
		}
	}
	return Rows{
		Source: rowset.Lists(names, rows, length),
		Store: func(row int, column string, value reflect.Value) {
			(*kept)[row][slices.Index(names, column)] = value.Interface()
		},
	}, nil
}

func withoutErrors[T any](rows []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}

// keeping notes the rows of a stream as they pass, if Returning will need them.
func keeping[T any](spec *Spec, rows iter.Seq2[T, error], kept *[]T) iter.Seq2[T, error] {
	if len(spec.Returning) == 0 {
		return rows
	}
	return func(yield func(T, error) bool) {
		for row, err := range rows {
			*kept = append(*kept, row)
			if !yield(row, err) {
				return
			}
		}
	}
}
