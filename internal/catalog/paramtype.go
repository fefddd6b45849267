package catalog

import (
	"context"
	"fmt"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// ParamType is the type that the server gave a parameter. It has no modifier.
type ParamType struct {
	OID uint32
	// Name has the schema, so it means the same under any search path.
	Name string
	// ArrayOID is zero unless the type has an array type whose literals use commas.
	ArrayOID uint32
	// Usable is set if a column can have the type, and the role can name it.
	Usable bool
	// Collatable is set for a type whose values have a collation.
	Collatable bool
}

// Builtin reports whether the type is PostgreSQL's own, and so can never change.
func (t ParamType) Builtin() bool { return t.OID < firstUserOID }

const paramTypesSQL = `SELECT oid, format('%s.%I', typnamespace::regnamespace, typname),
  CASE WHEN typdelim = ',' THEN typarray ELSE 0 END,
  typtype <> 'p' AND has_schema_privilege(typnamespace, 'USAGE'), typcollation <> 0
FROM pg_catalog.pg_type WHERE oid = ANY ($1)`

var builtinParamTypes Cache[uint32, ParamType]

// ParamTypes resolves types by OID. A type of the user's can be renamed, so it is looked up every time.
func (c *Catalog) ParamTypes(ctx context.Context, oids []uint32) ([]ParamType, error) {
	var found map[uint32]ParamType
	lookUp := func(oid uint32) (t ParamType, err error) {
		if found == nil {
			found, err = c.lookUpParamTypes(ctx, oids)
		}
		t, ok := found[oid]
		if err == nil && !ok {
			err = fmt.Errorf("type %d no longer exists", oid)
		}
		return t, err
	}
	types := make([]ParamType, len(oids))
	for i, oid := range oids {
		var err error
		if oid < firstUserOID {
			types[i], err = builtinParamTypes.Get(c, oid, func() (ParamType, error) { return lookUp(oid) })
		} else {
			types[i], err = lookUp(oid)
		}
		if err != nil {
			return nil, err
		}
	}
	return types, nil
}

func (c *Catalog) lookUpParamTypes(ctx context.Context, oids []uint32) (map[uint32]ParamType, error) {
	elements := make([]string, len(oids))
	for i, oid := range oids {
		elements[i] = fmt.Sprint(oid)
	}
	found := make(map[uint32]ParamType)
	var t ParamType
	err := c.Conn.Query(ctx, pipeline.Statement{
		SQL:  paramTypesSQL,
		Args: pipeline.Text(pipeline.Array(elements)),
		Scan: []any{&t.OID, &t.Name, &t.ArrayOID, &t.Usable, &t.Collatable},
		Row:  func() { found[t.OID] = t },
	})
	return found, err
}
