package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Column is a name and a type, spelled as in SQL.
type Column struct {
	Name string
	Type string
}

// Spec is a shape as the user states it, to go with what the rows' type says.
type Spec struct {
	Columns []Column // for rows that have no type of their own
	Types   []Column // overrides
	Scalar  string   // the column of rows that are single values
	Key     []string
	Indexes [][]string
	Name    string
}

func (sp *Spec) signature() string {
	if sp.Columns == nil && sp.Types == nil && sp.Key == nil && sp.Indexes == nil && sp.Name == "" {
		return sp.Scalar
	}
	return fmt.Sprintf("\x00%q", *sp)
}

// fields returns the columns that the spec makes of the record.
func (sp *Spec) fields(rec *rowenc.Record) ([]rowenc.Field, error) {
	var fields []rowenc.Field
	switch {
	case rec == nil:
		for i, c := range sp.Columns {
			fields = append(fields, rowenc.Position(i, c.Name, c.Type))
		}
	case rec.Err != nil:
		return nil, rec.Err
	default:
		fields = slices.Clone(rec.Fields)
	}
	if sp.Scalar != "" {
		if len(fields) != 1 {
			return nil, fmt.Errorf("pgtemp: As(%q) names the column of single values, but these rows have %d", sp.Scalar, len(fields))
		}
		fields[0].Column = sp.Scalar
	}
	for _, c := range sp.Types {
		i := fieldIndex(fields, c.Name)
		if i < 0 {
			return nil, fmt.Errorf("pgtemp: a type is given for %q, which is not a column of the rows", c.Name)
		}
		fields[i].Type = c.Type
	}
	return fields, nil
}

func fieldIndex(fields []rowenc.Field, column string) int {
	return slices.IndexFunc(fields, func(f rowenc.Field) bool { return f.Column == column })
}

type layoutKey struct {
	record *rowenc.Record
	spec   string
}

// layout joins Go fields to resolved column types.
type layout struct {
	fields []rowenc.Field
	types  []*colType
	spec   Spec

	forArrays, forCopy *rowenc.Encoder
	// typeCheck asserts that the user's type names mean what they did. It is empty if
	// all are built in.
	typeCheck string
	shapes    [pool.Classes]*pool.Shape
	inputs    map[inputKey]string // Query's statements
}

func (s *Session) newLayout(fields []rowenc.Field, types []*colType, spec *Spec) *layout {
	lay := &layout{fields: fields, types: types, spec: *spec}
	lay.forArrays, lay.forCopy = s.encoder(lay, true, false), s.encoder(lay, false, false)
	return lay
}

func (s *Session) encoder(lay *layout, arrays, text bool) *rowenc.Encoder {
	wires := make([]rowenc.Wire, len(lay.types))
	for i, t := range lay.types {
		wires[i] = t.wire
	}
	return rowenc.NewEncoder(s.conn.TypeMap(), lay.fields, wires, arrays, text)
}

func (lay *layout) shape(class pool.Class) *pool.Shape {
	if lay.spec.Name != "" {
		class = pool.Large // one slot serves every size
	}
	if lay.shapes[class] == nil {
		shape := &pool.Shape{Key: lay.spec.Key, Indexes: lay.spec.Indexes, Class: class, Name: lay.spec.Name}
		for i, t := range lay.types {
			shape.Columns = append(shape.Columns, pool.Column{Name: lay.fields[i].Column, Type: t.name, OID: t.oid, Collation: t.collation})
		}
		lay.shapes[class] = shape
	}
	return lay.shapes[class]
}

// columns returns the quoted column names, each behind the prefix.
func (lay *layout) columns(prefix string) string {
	return list(lay.fields, func(_ int, f rowenc.Field) string { return prefix + quote(f.Column) })
}

// unnest returns a select list that turns array parameters, from $first on, into
// rows of the base types. Unlike unnest in FROM, it stores nothing on the way.
func (lay *layout) unnest(enc *rowenc.Encoder, first int) string {
	return list(enc.ArrayOIDs(), func(i int, oid uint32) string {
		return "unnest(" + arrayParam(first+i, oid) + ")::" + lay.types[i].base.name + " AS " + quote(lay.fields[i].Column)
	})
}

func arrayParam(n int, oid uint32) string {
	array, _ := builtins.TypeForOID(oid)
	return "$" + strconv.Itoa(n) + "::pg_catalog." + array.Name
}

// sameTypes returns an expression that raises an error unless the values have the
// given types. Binary data for the wrong type can be stored without complaint.
// For constants it is folded when planned, so a prepared statement pays nothing.
func sameTypes(values string, types []*colType) string {
	return "record_image_eq(ROW(" + values + "), ROW(" + list(types, func(_ int, t *colType) string { return t.null() }) + "))"
}

// fromBlank returns a FROM clause for one row of NULLs, called t, with a table's columns.
func fromBlank(name string) string { return " FROM (SELECT) one LEFT JOIN " + name + " t ON false" }

// withLayout calls use with the request's layout and, if that proves out of date,
// once more with a new one. For a use that cannot be repeated, set fresh.
func (s *Session) withLayout(ctx context.Context, req *Request, fresh bool, use func(*layout) error) error {
	if req.layout != nil {
		return use(req.layout)
	}
	key := layoutKey{req.Rows.Record, req.signature()}
	for try := 0; ; try++ {
		lay, err := s.layout(ctx, key, &req.Spec)
		if err != nil {
			return err
		}
		if fresh && lay.typeCheck != "" {
			err = s.fly(ctx, flight{guard: []step{{sql: "SELECT " + lay.typeCheck, hot: true}}})
		}
		spent := err == nil && fresh
		if err == nil {
			err = use(lay)
		}
		if err == nil || lay.typeCheck == "" || !staleTypes(err) {
			return err
		}
		if s.types = (typeCache{}); try > 0 || spent || s.status() == aborted {
			return err
		}
	}
}

// staleTypes reports whether a type that changed could explain the error.
func staleTypes(err error) bool {
	var bad *rowenc.ValueError
	code := serverError(err).Code
	return typesUnchanged.failed(err) || errors.As(err, &bad) || code == pgerrcode.UndefinedObject || code == pgerrcode.InvalidSchemaName
}

func (s *Session) layout(ctx context.Context, key layoutKey, spec *Spec) (*layout, error) {
	if lay := s.types.layouts[key]; lay != nil {
		return lay, nil
	}
	fields, err := spec.fields(key.record)
	if err != nil {
		return nil, err
	}
	if err := validate(fields, spec); err != nil {
		return nil, err
	}
	types := make([]*colType, len(fields))
	var unchanged []string
	for i, f := range fields {
		if f.Type == "" {
			return nil, f.Untyped()
		}
		if types[i], err = s.typeNamed(ctx, f.Type); err != nil {
			return nil, explain("column "+quote(f.Column), err)
		}
		if !types[i].builtin() {
			unchanged = append(unchanged, fmt.Sprintf("to_regtype(%s)::oid = '%d'", literal(f.Type), types[i].oid))
		}
	}
	lay := s.newLayout(fields, types, spec)
	if len(unchanged) > 0 {
		lay.typeCheck = typesUnchanged.sql(strings.Join(unchanged, " AND "))
	}
	remember(&s.types.layouts, key, lay)
	return lay, nil
}

func validate(fields []rowenc.Field, spec *Spec) error {
	shape := pool.Shape{Key: spec.Key, Indexes: spec.Indexes, Name: spec.Name}
	for _, f := range fields {
		shape.Columns = append(shape.Columns, pool.Column{Name: f.Column})
	}
	return shape.Validate()
}

// bind ties a name of the user's to one shape for the life of the connection. pgx
// caches column types by SQL text, and would send the old shape's bytes to the new.
func (s *Session) bind(lay *layout) error {
	shape := list(lay.fields, func(i int, f rowenc.Field) string { return quote(f.Column) + " " + lay.types[i].name })
	if first := cmp.Or(s.bound[lay.spec.Name], shape); first != shape {
		return fmt.Errorf("%w: %q has the columns (%s) on this connection; give (%s) another name",
			pool.ErrNameTaken, lay.spec.Name, first, shape)
	}
	remember(&s.bound, lay.spec.Name, shape)
	return nil
}
