package session

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
)

const (
	noModifier   = -1
	firstUserOID = 16384
	// maxCached bounds each cache of things that a program could invent without end.
	maxCached = 256
)

// builtins is only ever read.
var builtins = pgtype.NewMap()

// colType is a resolved column type.
type colType struct {
	oid  uint32
	name string // with schema and modifier, so it means the same under any search path
	// base is the type under any domains and modifiers. Values are cast to it and the
	// rest is left to the assignment, because an explicit cast would cut them silently.
	base    *colType
	wire    rowenc.Wire
	domain  bool
	limited bool // it, or its elements, refuse values that are too long
	// arrayless marks the few types of the catalog, such as pg_node_tree, that no array can hold.
	arrayless bool
	collation pool.Collation // zero if the type takes none
}

func (t *colType) builtin() bool { return t.oid < firstUserOID }

// null returns a NULL of the type that not even a NOT NULL domain objects to.
func (t *colType) null() string {
	if t.domain {
		return "(NULL::" + t.name + "[])[1]"
	}
	return "NULL::" + t.name
}

type typeKey struct {
	oid      uint32
	modifier int32
}

// typeCache holds what has been resolved. A name can come to mean another type, so
// each load of a type of the user's asserts that it has not.
type typeCache struct {
	bySpelling map[string]*colType
	byOID      map[typeKey]*colType // built-in types only
	layouts    map[layoutKey]*layout
}

func remember[K comparable, V any](cache *map[K]V, key K, value V) {
	if *cache == nil || len(*cache) >= maxCached {
		*cache = make(map[K]V)
	}
	(*cache)[key] = value
}

// typeNamed resolves a type as the user spells it.
func (s *Session) typeNamed(ctx context.Context, spelling string) (*colType, error) {
	name := spelling
	if elem, ok := strings.CutSuffix(name, "[]"); ok {
		name = "_" + elem
	}
	// In SQL, bit and char mean bit(1) and character(1).
	if t, ok := builtins.TypeForName(name); ok && !strings.HasPrefix(spelling, "bit") && !strings.HasPrefix(spelling, "char") {
		return s.typeOf(ctx, t.OID, noModifier)
	}
	if t := s.types.bySpelling[spelling]; t != nil {
		return t, nil
	}

	// to_regtype takes nothing but a type name, so what passes is safe to put in SQL.
	key := typeKey{modifier: noModifier}
	err := s.ask(ctx, "SELECT to_regtype($1)::oid", texts(spelling), func(v [][]byte) { key.oid = uint32(integer(v[0])) })
	if err != nil {
		return nil, fmt.Errorf("type %q: %w", spelling, err)
	}
	if key.oid == 0 {
		return nil, fmt.Errorf("type %q does not exist", spelling)
	}
	err = s.fly(ctx, flight{guard: []step{{
		sql: "SELECT " + cast("NULL", spelling) + " WHERE false",
		done: func(fields []pgconn.FieldDescription, _ pgconn.CommandTag) {
			if fields[0].DataTypeOID == key.oid { // a domain is described by its base
				key.modifier = fields[0].TypeModifier
			}
		},
	}}})
	if err != nil {
		return nil, err
	}
	t, err := s.typeOf(ctx, key.oid, key.modifier)
	if err == nil {
		remember(&s.types.bySpelling, spelling, t)
	}
	return t, err
}

// cast ends the spelling with a newline, in case it ends with a comment.
func cast(value, spelling string) string { return "CAST(" + value + " AS " + spelling + "\n)" }

// typeOf resolves a type from its OID and modifier.
func (s *Session) typeOf(ctx context.Context, oid uint32, modifier int32) (t *colType, err error) {
	key := typeKey{oid, modifier}
	if t = s.types.byOID[key]; t != nil {
		return t, nil
	}
	if known, ok := builtins.TypeForOID(oid); ok && modifier == noModifier {
		t = builtinType(known)
	} else if t, err = s.lookUpType(ctx, key); err != nil {
		return nil, err
	}
	if t.builtin() {
		remember(&s.types.byOID, key, t)
	}
	return t, nil
}

func builtinType(known *pgtype.Type) *colType {
	t := &colType{oid: known.OID, name: pgx.Identifier{"pg_catalog", known.Name}.Sanitize()}
	t.base, t.collation.OID = t, builtinCollation(known.OID)
	t.wire = rowenc.Wire{OID: known.OID, Binary: known.Codec.FormatSupported(pgtype.BinaryFormatCode)}
	if array, ok := builtins.TypeForName("_" + known.Name); ok {
		t.wire.ArrayOID = array.OID
	}
	return t
}

const typeSQL = `SELECT t.typtype, t.typbasetype, t.typtypmod, coalesce(e.oid, 0),
  CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN format_type(t.oid, $2)
  ELSE format('%s.%I%s', t.typnamespace::regnamespace, t.typname,
    CASE WHEN $2 >= 0 THEN substring(format_type(t.oid, $2) FROM '([(][^(]*[)])([[][]])?$') END) END,
  t.typarray = 0 AND e.oid IS NULL, t.typcollation
FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid WHERE t.oid = $1`

func (s *Session) lookUpType(ctx context.Context, key typeKey) (*colType, error) {
	var kind string
	var under typeKey
	var elem uint32
	t := &colType{oid: key.oid}
	args := texts(strconv.FormatUint(uint64(key.oid), 10), strconv.Itoa(int(key.modifier)))
	err := s.ask(ctx, typeSQL, args, func(v [][]byte) {
		kind, t.name, t.arrayless = string(v[0]), string(v[4]), boolean(v[5])
		t.collation.OID = uint32(integer(v[6]))
		under, elem = typeKey{uint32(integer(v[1])), int32(integer(v[2]))}, uint32(integer(v[3]))
	})
	if err != nil {
		return nil, err
	}
	if t.domain = kind == "d"; !t.domain {
		under = typeKey{key.oid, noModifier}
	}
	if under != key {
		inner, err := s.typeOf(ctx, under.oid, under.modifier)
		if err != nil {
			return nil, err
		}
		t.base, t.wire, t.limited = inner.base, inner.wire, inner.limited || !t.domain && hasLength(key.oid)
		return t, nil
	}

	t.base = t
	_, registered := s.conn.TypeMap().TypeForOID(t.oid)
	switch {
	case kind == "":
		return nil, fmt.Errorf("type %d no longer exists", key.oid)
	case kind == "e": // a label is the same in both formats
		t.wire = rowenc.Wire{OID: pgtype.TextOID, Binary: true, ArrayOID: pgtype.TextArrayOID}
	case registered:
		t.wire.OID = t.oid
	case elem != 0:
		inner, err := s.typeOf(ctx, elem, noModifier)
		if err != nil {
			return nil, err
		}
		if t.wire.OID = inner.wire.ArrayOID; t.wire.OID == 0 {
			t.wire.OID = pgtype.TextArrayOID
		}
	}
	return t, nil
}

func hasLength(oid uint32) bool {
	switch oid {
	case pgtype.VarcharOID, pgtype.BPCharOID, pgtype.BitOID, pgtype.VarbitOID,
		pgtype.VarcharArrayOID, pgtype.BPCharArrayOID, pgtype.BitArrayOID, pgtype.VarbitArrayOID:
		return true
	}
	return false
}
