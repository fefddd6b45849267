// Package relation turns rows into something that SQL can read: array parameters while
// they are few, and COPY data for a table once they are not. It alone chooses between the two.
package relation

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// Layout joins a source's columns to resolved types.
type Layout struct {
	Names []string
	Types []*catalog.Type

	conn      *pipeline.Conn
	spellings []string // of the types, as the user gave them
	columns   []rowenc.Column
	// check asserts what the layout rests on, above all that the user's names mean what they did. It may be empty.
	check string
	// sameModel is the condition that the tables of Like are as they were, or empty.
	sameModel  string
	checkFirst bool
	converts   bool   // some column has a conversion
	ordinal    string // the name of the column that counts the rows, if any

	forArrays, forCopy, forLiterals *rowenc.Encoder
	selects                         map[selectKey]string
	// list is the latest result of listSQL, and listParam its parameter.
	list      string
	listParam int
}

// NewLayout returns the layout of columns whose types are known already.
func NewLayout(conn *pipeline.Conn, columns []rowset.Column, types []*catalog.Type) *Layout {
	l := &Layout{Types: types, conn: conn, selects: make(map[selectKey]string)}
	for i, c := range columns {
		name := cmp.Or(c.Name, rowset.DefaultName)
		l.Names = append(l.Names, name)
		if c.Ordinal {
			l.ordinal = name
		}
		l.spellings = append(l.spellings, cmp.Or(c.Type, types[i].Name))
		conversion := l.conversion(i, &c)
		if conversion != nil {
			l.converts = true
			c.GoType = conversion.Type
		}
		l.columns = append(l.columns, rowenc.Column{Name: name, GoType: c.GoType, Wire: types[i].Wire})
	}
	typeMap := conn.Pgx().TypeMap()
	l.forArrays = rowenc.NewEncoder(typeMap, l.columns, true, false)
	l.forCopy = rowenc.NewEncoder(typeMap, l.columns, false, false)
	if slices.ContainsFunc(l.columns, func(c rowenc.Column) bool { return c.GoType == nil }) {
		l.forCopy = l.forArrays // any value may be a string, which must be read alike at every size
	}
	l.forLiterals = rowenc.NewEncoder(typeMap, l.columns, true, true)
	return l
}

var layouts catalog.Cache[string, *Layout]

// Resolve returns the layout of the columns. Those with no type get one from their Go type.
func Resolve(ctx context.Context, c *catalog.Catalog, columns []rowset.Column) (*Layout, error) {
	return layouts.Get(c, Key(columns), func() (*Layout, error) { return resolve(ctx, c, columns) })
}

// Key returns a string that only the same columns have.
func Key(columns []rowset.Column) string { return string(AppendKey(make([]byte, 0, 256), columns)) }

// AppendKey appends what Key returns.
func AppendKey(key []byte, columns []rowset.Column) []byte {
	key = binary.AppendUvarint(key, uint64(len(columns)))
	for _, c := range columns {
		for _, text := range [...]string{c.Name, c.Type, c.Collation, c.Like, c.Field, string(c.Tag)} {
			key = binary.AppendUvarint(key, uint64(len(text)))
			key = append(key, text...)
		}
		key = appendType(key, c.GoType)
		key = appendType(key, reflect.TypeOf(c.Converter))
		key = strconv.AppendBool(key, c.Ordinal)
	}
	return key
}

func appendType(key []byte, t reflect.Type) []byte {
	if t == nil {
		return append(key, 0)
	}
	return binary.AppendUvarint(key, uint64(reflect.ValueOf(t).Pointer()))
}

const moneyOID = 790

// Money travels only as text. Where a point parts the thousands, the server would read 1.25 as 125.
const moneyHasPoint pipeline.Assertion = "pgtemp: this lc_monetary would misread a Go number as money; send it as numeric, and cast in SQL"

func resolve(ctx context.Context, c *catalog.Catalog, columns []rowset.Column) (*Layout, error) {
	columns, sameModels, err := ApplyLike(ctx, c, columns)
	if err != nil {
		return nil, err
	}
	if err := Validate(columns); err != nil {
		return nil, err
	}
	types := make([]*catalog.Type, len(columns))
	unchanged := slices.Clone(sameModels)
	var namesDomain, hasMoney bool
	for i := range columns {
		column := &columns[i]
		if column.Type == "" && column.GoType != nil {
			column.Type = rowenc.Infer(column.GoType)
		}
		t, err := TypeOf(ctx, c, *column)
		if err != nil {
			return nil, err
		}
		types[i] = t
		namesDomain = namesDomain || t.Domain && column.Like == ""
		hasMoney = hasMoney || t.Base.OID == moneyOID && rowenc.MayHaveFraction(column.GoType)
		if !t.Builtin() {
			unchanged = append(unchanged, fmt.Sprintf("to_regtype(%s)::oid = '%d'", sqltext.Literal(column.Type), t.OID))
		}
		if column.Collation != "" {
			unchanged = append(unchanged, fmt.Sprintf("to_regcollation(%s)::oid = '%d'", sqltext.Literal(column.Collation), t.Collation.OID))
		}
	}
	l := NewLayout(c.Conn, columns, types)
	l.checkFirst = namesDomain || hasMoney
	var checks []string
	if len(unchanged) > 0 {
		checks = append(checks, catalog.Unchanged.SQL(strings.Join(unchanged, " AND ")))
	}
	if hasMoney {
		checks = append(checks, moneyHasPoint.SQL("'1.25'::text::money = 1.25::money"))
	}
	if len(checks) > 0 {
		l.check = "SELECT " + strings.Join(checks, ", ")
	}
	if len(sameModels) > 0 {
		l.sameModel = catalog.Unchanged.SQL(strings.Join(sameModels, " AND ")) + " = 0"
	}
	return l, nil
}

// TypeOf resolves the type and the collation that a column spells.
func TypeOf(ctx context.Context, c *catalog.Catalog, column rowset.Column) (*catalog.Type, error) {
	if column.Type == "" {
		return nil, untyped(&column)
	}
	t, err := c.TypeNamed(ctx, column.Type)
	if err == nil && column.Collation != "" {
		t, err = c.Collated(ctx, t, column.Collation)
	}
	if err != nil {
		return nil, fmt.Errorf("pgtemp: column %q: %w", cmp.Or(column.Name, rowset.DefaultName), err)
	}
	return t, nil
}

// ChecksFirst reports whether SelectSQL needs Check to go first. A domain travels as its base
// type, which may have changed. Other types are cast by name, and SelectSQL checks Like itself.
func (l *Layout) ChecksFirst() bool { return l.checkFirst }

// Validate reports why the columns' names could not be those of a table.
func Validate(columns []rowset.Column) error {
	var shape pool.Shape
	for _, c := range columns {
		if c.GoType != nil {
			c.Name = cmp.Or(c.Name, rowset.DefaultName)
		}
		shape.Columns = append(shape.Columns, pool.Column{Name: c.Name})
	}
	return shape.Validate()
}

func untyped(c *rowset.Column) error {
	name := cmp.Or(c.Name, rowset.DefaultName)
	switch {
	case c.GoType == nil:
		return fmt.Errorf("pgtemp: column %q has no Type; give one as SQL spells it, such as \"bigint\"", name)
	case c.Field == "":
		return fmt.Errorf("pgtemp: cannot infer a column type for rows of %s; use a more specific Go type, "+
			"a struct with a `pgtemp:\"…\"` tag, or pgtemp.Type(%q, …)", c.GoType, name)
	}
	return fmt.Errorf("pgtemp: cannot infer a column type for field %s (%s); tag the field `pgtemp:\"jsonb\"` with the type you want, "+
		"pass pgtemp.Type(%q, …), or leave it out with `db:\"-\"`", c.Field, c.GoType, name)
}

// Check returns the statements that fail if a type's name has a new meaning. Built-in types need none.
func (l *Layout) Check() []pipeline.Statement {
	if l.check == "" {
		return nil
	}
	return []pipeline.Statement{{SQL: l.check, Prepare: true}}
}

// Use calls use with the layout of the rows and, if a type proves to have changed, once
// more with a new one. A stream cannot be read twice, so its types are checked first.
func Use(ctx context.Context, c *catalog.Catalog, rows rowset.Source, use func(*Layout) error) error {
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	isStream := rows.Len() < 0
	used := false
	return c.Retry(func() bool { return !isStream || !used }, func() error {
		l, err := Resolve(ctx, c, columns)
		if err != nil {
			return err
		}
		if isStream && l.check != "" {
			if err := c.Conn.Send(ctx, pipeline.Batch{Guarded: l.Check()}); err != nil {
				return err
			}
		}
		used = true
		return use(l)
	})
}
