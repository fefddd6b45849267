package catalog

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// NoModifier is the modifier of a type that has none, such as numeric without its precision.
const NoModifier = -1

const firstUserOID = 16384

// Type is a resolved column type. It is shared, and must not be changed.
type Type struct {
	OID uint32
	// Name has the schema and the modifier, so it means the same under any search path.
	Name string
	// Base is the type under any domains and modifiers. Values are cast to it and the rest
	// is left to the assignment, because an explicit cast would cut them silently.
	Base   *Type
	Wire   rowenc.Wire
	Domain bool
	// Limited is set if it, or its elements, refuse values that are too long.
	Limited bool
	// NoArrayLiteral is set if it has no array type, or one whose elements no comma parts.
	NoArrayLiteral bool
	// Collation is zero if the type takes none.
	Collation pool.Collation
}

// Builtin reports whether the type is PostgreSQL's own, and so can never change.
func (t *Type) Builtin() bool { return t.OID < firstUserOID }

// FixedSize reports whether its values are known never to need a TOAST table.
func (t *Type) FixedSize() bool {
	switch t.Base.OID {
	case pgtype.BoolOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.UUIDOID,
		pgtype.DateOID, pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.IntervalOID:
		return true
	}
	return false
}

// Null returns a NULL of the type that not even a NOT NULL domain objects to.
func (t *Type) Null() string {
	if t.Domain {
		return "(NULL::" + t.Name + "[])[1]"
	}
	return "NULL::" + t.Name
}

// SameTypes returns an expression that raises an error unless the values have the given
// types. Binary data for the wrong type can be stored without complaint. For constants
// it is folded when planned, so a prepared statement pays nothing.
func SameTypes(values string, types []*Type) string {
	nulls := sqltext.List(types, func(_ int, t *Type) string { return t.Null() })
	return "record_image_eq(ROW(" + values + "), ROW(" + nulls + "))"
}

// FromNullRow returns a FROM clause for one row of NULLs, called t, with a table's columns.
func FromNullRow(table string) string { return " FROM (SELECT) one LEFT JOIN " + table + " t ON false" }

// builtins is only ever read.
var builtins = pgtype.NewMap()

// BuiltinName returns the name of a type that pgx knows by itself.
func BuiltinName(oid uint32) string {
	known, _ := builtins.TypeForOID(oid)
	return "pg_catalog." + sqltext.Quote(known.Name)
}

type typeKey struct {
	oid      uint32
	modifier int32
}

var (
	typesBySpelling Cache[string, *Type]
	typesByOID      Cache[typeKey, *Type] // built-in types only
)

// TypeNamed resolves a type as the user spells it.
func (c *Catalog) TypeNamed(ctx context.Context, spelling string) (*Type, error) {
	name := spelling
	element, isArray := strings.CutSuffix(name, "[]")
	if isArray {
		name = "_" + element
	}
	// In SQL, bit and char mean bit(1) and character(1).
	impliesLength := strings.HasPrefix(spelling, "bit") || strings.HasPrefix(spelling, "char")
	known, ok := builtins.TypeForName(name)
	if ok && !impliesLength {
		return builtinType(known), nil
	}
	return typesBySpelling.Get(c, spelling, func() (*Type, error) { return c.lookUpSpelling(ctx, spelling) })
}

// ForgetSpelling makes the next TypeNamed ask the server.
func (c *Catalog) ForgetSpelling(spelling string) { typesBySpelling.Delete(c, spelling) }

func (c *Catalog) lookUpSpelling(ctx context.Context, spelling string) (*Type, error) {
	// to_regtype takes nothing but a type name, so what passes is safe to put in SQL.
	var oid uint32
	err := c.Conn.Query(ctx, pipeline.Statement{SQL: "SELECT coalesce(to_regtype($1)::oid, 0)", Args: pipeline.Text(spelling), Scan: []any{&oid}})
	if err != nil {
		return nil, fmt.Errorf("type %q: %w", spelling, err)
	}
	if oid == 0 {
		return nil, fmt.Errorf("type %q does not exist", spelling)
	}
	modifier := int32(NoModifier)
	err = c.Conn.Query(ctx, pipeline.Statement{
		SQL: "SELECT " + sqltext.Cast("NULL", spelling) + " WHERE false",
		Done: func(fields []pgconn.FieldDescription, _ pgconn.CommandTag) {
			if fields[0].DataTypeOID == oid { // a domain is described by its base
				modifier = fields[0].TypeModifier
			}
		},
	})
	if err != nil {
		return nil, err
	}
	return c.TypeOf(ctx, oid, modifier)
}

// TypeOf resolves a type from its OID and modifier. TypeNamed then knows the result by its Name.
func (c *Catalog) TypeOf(ctx context.Context, oid uint32, modifier int32) (*Type, error) {
	key := typeKey{oid, modifier}
	resolve := func() (*Type, error) {
		t, err := c.resolve(ctx, key)
		if err == nil {
			typesBySpelling.Put(c, t.Name, t)
		}
		return t, err
	}
	if oid >= firstUserOID {
		return resolve()
	}
	return typesByOID.Get(c, key, resolve)
}

func builtinType(known *pgtype.Type) *Type {
	t := &Type{OID: known.OID, Name: BuiltinName(known.OID)}
	t.Base = t
	t.Collation.OID = builtinCollation(known.OID)
	t.Wire = rowenc.Wire{OID: known.OID, Binary: known.Codec.FormatSupported(pgtype.BinaryFormatCode)}
	array, hasArray := builtins.TypeForName("_" + known.Name)
	if hasArray {
		t.Wire.ArrayOID = array.OID
	}
	t.NoArrayLiteral = !hasArray || known.OID == pgtype.BoxOID
	return t
}

const typeSQL = `SELECT t.typtype::text, t.typbasetype, t.typtypmod, coalesce(e.oid, 0), t.typcollation, t.typarray = 0 OR t.typdelim <> ',',
  CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN format_type(t.oid, $2)
  ELSE format('%s.%I%s', t.typnamespace::regnamespace, t.typname,
    CASE WHEN $2 >= 0 THEN substring(format_type(t.oid, $2) FROM '([(][^(]*[)])([[][]])?$') END) END
FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid WHERE t.oid = $1`

func (c *Catalog) resolve(ctx context.Context, key typeKey) (*Type, error) {
	known, ok := builtins.TypeForOID(key.oid)
	if ok && key.modifier == NoModifier {
		return builtinType(known), nil
	}
	var (
		t       = &Type{OID: key.oid}
		kind    string
		under   typeKey
		element uint32
	)
	err := c.Conn.Query(ctx, pipeline.Statement{
		SQL:  typeSQL,
		Args: pipeline.Text(fmt.Sprint(key.oid), fmt.Sprint(key.modifier)),
		Scan: []any{&kind, &under.oid, &under.modifier, &element, &t.Collation.OID, &t.NoArrayLiteral, &t.Name},
	})
	if err != nil {
		return nil, err
	}
	if kind == "" {
		return nil, fmt.Errorf("type %d no longer exists", key.oid)
	}
	t.Domain = kind == "d"
	if !t.Domain {
		under = typeKey{key.oid, NoModifier}
	}
	if under == key {
		t.Base = t
		t.Wire, err = c.wireOf(ctx, key.oid, kind, element)
		return t, err
	}
	inner, err := c.TypeOf(ctx, under.oid, under.modifier)
	if err != nil {
		return nil, err
	}
	t.Base = inner.Base
	t.Wire = inner.Wire
	t.Limited = inner.Limited || !t.Domain && hasLength(key.oid)
	return t, nil
}

// wireOf says how to send a type that pgx does not know by itself.
func (c *Catalog) wireOf(ctx context.Context, oid uint32, kind string, element uint32) (rowenc.Wire, error) {
	_, registered := c.Conn.Pgx().TypeMap().TypeForOID(oid)
	switch {
	case kind == "e": // an enum's label is the same in both formats
		return rowenc.Wire{OID: pgtype.TextOID, Binary: true, ArrayOID: pgtype.TextArrayOID}, nil
	case registered:
		return rowenc.Wire{OID: oid}, nil
	case element == 0:
		return rowenc.Wire{}, nil
	}
	inner, err := c.TypeOf(ctx, element, NoModifier)
	if err != nil {
		return rowenc.Wire{}, err
	}
	if inner.Wire.ArrayOID == 0 {
		return rowenc.Wire{OID: pgtype.TextArrayOID}, nil
	}
	return rowenc.Wire{OID: inner.Wire.ArrayOID}, nil
}

func hasLength(oid uint32) bool {
	switch oid {
	case pgtype.VarcharOID, pgtype.BPCharOID, pgtype.BitOID, pgtype.VarbitOID,
		pgtype.VarcharArrayOID, pgtype.BPCharArrayOID, pgtype.BitArrayOID, pgtype.VarbitArrayOID:
		return true
	}
	return false
}
