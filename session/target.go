package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// target is an upsert made ready for one table, one row type and one set of options.
type target struct {
	spec        *UpsertSpec
	name        string // quoted
	layout      *layout
	columns     []string // to write; the layout may have an ordinal after them
	key         []string
	keyValues   string // the key as the table will store and compare it
	update      []string
	overriding  bool
	hasXmax     bool     // partitioned tables and views return no system columns, and not every role may read them
	predicate   string   // of the key's index, if that is partial
	conditions  []string // those of its conditions that an input row can answer
	nullsRepeat bool     // the index is NULLS NOT DISTINCT
	// current is true, or fails if anything that the above rests on has changed.
	current string
	// check is that as a statement. It locks the table, so that nothing can change before the transaction ends.
	check string
	sql   [2]string // the upsert from arrays, by whether it looks for repeated keys
}

type targetKey struct {
	record *rowenc.Record
	spec   string
}

// targetColumn is a column as the catalog has it.
type targetColumn struct {
	name                         string
	oid                          uint32
	generated, identity, primary bool
	modifier                     int32
	collation                    string // only if it can take different strings for equal
}

const targetSQL = `SELECT a.attname, a.atttypid, a.attgenerated <> '', a.attidentity = 'a', a.attnum = ANY (k.conkey),
  c.oid, c.relkind = 'r' AND has_table_privilege(c.oid, 'SELECT'),
  a.atttypmod, (SELECT ` + collationNameSQL + ` FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic),
  format('%s.%I', c.relnamespace::regnamespace, c.relname)
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
WHERE c.oid = to_regclass($1) ORDER BY a.attnum`

func (s *Session) describeTarget(ctx context.Context, spec *UpsertSpec, rec *rowenc.Record) (*target, error) {
	for _, part := range spec.Table {
		if err := pool.CheckIdentifier(part); err != nil {
			return nil, fmt.Errorf("pgtemp: table %w", err)
		}
	}
	tg := &target{spec: spec, name: pgx.Identifier(spec.Table).Sanitize()}
	var columns []targetColumn
	var unchanged []string
	var rowType string
	err := s.ask(ctx, targetSQL, texts(tg.name), func(v [][]byte) {
		columns = append(columns, targetColumn{
			string(v[0]), uint32(integer(v[1])), boolean(v[2]), boolean(v[3]), boolean(v[4]), int32(integer(v[7])), string(v[8]),
		})
		tg.hasXmax, rowType = boolean(v[6]), string(v[9])
		unchanged = []string{fmt.Sprintf("%s::regclass = '%s'::oid", literal(tg.name), v[5])}
	})
	if err != nil {
		return nil, err
	}
	if len(columns) == 0 {
		hint := ""
		if strings.Contains(spec.Table[0], ".") {
			hint = " (a dot is part of the name; give a schema with pgtemp.Schema)"
		}
		return nil, fmt.Errorf("pgtemp: table %s does not exist%s", tg.name, hint)
	}
	fields, computed, err := tg.choose(rec, columns)
	if err != nil {
		return nil, explain("upsert into "+tg.name, err)
	}
	index, err := s.findIndex(ctx, tg)
	if err != nil {
		return nil, err
	}
	if index != "" {
		// A key cannot change and keep its index. Of one that is gone, this is NULL.
		unchanged = append(unchanged, "pg_index_has_property('"+index+"', 'index_scan')")
	}
	tg.conditions = sqltext.Conditions(tg.predicate, s.backslashes(), func(name string) bool {
		return columnIndex(columns, name) >= 0 && !slices.Contains(tg.columns, name)
	})
	if tg.hasXmax {
		unchanged = append(unchanged, "has_table_privilege("+literal(tg.name)+"::regclass, 'SELECT')") // the role may change
	}
	for _, name := range computed {
		unchanged = append(unchanged, tg.attribute(name, "attgenerated <> '' OR attidentity = 'a'"))
	}
	var keyValues []string
	for _, name := range tg.key {
		c := columns[columnIndex(columns, name)]
		t, err := s.typeOf(ctx, c.oid, c.modifier)
		if err != nil {
			return nil, err
		}
		value := quote(name)
		if t != t.base && !t.limited { // it may round two keys into one
			value += "::" + t.name
			unchanged = append(unchanged, tg.attribute(name, fmt.Sprint("atttypmod = ", c.modifier)))
		}
		if c.collation != "" {
			value += " COLLATE " + c.collation
			unchanged = append(unchanged, tg.attribute(name, "attcollation = "+literal(c.collation)+"::regcollation"))
		}
		keyValues = append(keyValues, value)
	}
	tg.keyValues = strings.Join(keyValues, ", ")

	// Rows travel as the base types, and the target applies its own modifiers and domains.
	declared, bases := make([]*colType, len(fields)), make([]*colType, len(fields))
	for i, f := range fields {
		if declared[i], err = s.typeOf(ctx, columns[columnIndex(columns, f.Column)].oid, noModifier); err != nil {
			return nil, err
		}
		bases[i] = declared[i].base
	}
	// Going by the row type takes no right to read the columns.
	tg.current = sameTypes(prefixAll("(NULL::"+rowType+").", tg.columns), declared) + " AND " +
		targetUnchanged.sql(strings.Join(unchanged, " AND ")) + " = 0"
	tg.check = "SELECT " + tg.current + fromBlank(tg.name)
	if spec.Repeats != RefuseRepeats {
		fields, bases = append(fields, rowenc.Ordinal(ordinalColumn)), append(bases, ordinalType)
	}
	tg.layout = s.newLayout(fields, bases, &Spec{})
	return tg, nil
}

// indexSQL reads a column that PostgreSQL 14 lacks through JSON.
const indexSQL = `SELECT indexrelid, pg_get_expr(indpred, indrelid), to_jsonb(i) ->> 'indnullsnotdistinct' FROM pg_index i
WHERE indrelid = $1::text::regclass AND indisunique AND indisvalid AND indexprs IS NULL AND $2 = (
  SELECT string_agg(format('"%s"', replace(attname, '"', '""')), ', ' ORDER BY attnum) FROM pg_attribute
  WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
ORDER BY indisprimary DESC, indpred IS NOT NULL`

// findIndex learns how the key's unique index tells rows apart, and returns its OID. A
// partial one serves if it is the only one. With none, the server has the last word.
func (s *Session) findIndex(ctx context.Context, tg *target) (oid string, err error) {
	err = s.ask(ctx, indexSQL, texts(tg.name, quoteAll(tg.key)), func(v [][]byte) {
		if oid == "" {
			oid, tg.predicate, tg.nullsRepeat = string(v[0]), string(v[1]), string(v[2]) == "true"
		} else {
			tg.predicate = ""
		}
	})
	return oid, err
}

// attribute returns a test of a column's row in pg_attribute.
func (tg *target) attribute(column, condition string) string {
	return "(SELECT " + condition + " FROM pg_attribute WHERE attrelid = " + literal(tg.name) + "::regclass AND attname = " + literal(column) + ")"
}

func columnIndex(columns []targetColumn, name string) int {
	return slices.IndexFunc(columns, func(c targetColumn) bool { return c.name == name })
}

func prefixAll(prefix string, names []string) string {
	return list(names, func(_ int, name string) string { return prefix + quote(name) })
}

// choose settles the key and the columns to write and update. It also returns the
// columns that the rows have but the target computes.
func (tg *target) choose(rec *rowenc.Record, columns []targetColumn) (fields []rowenc.Field, computed []string, err error) {
	spec, shape := tg.spec, Spec{}
	if spec.SkipConflicts && len(spec.Update) > 0 {
		return nil, nil, errors.New("SkipConflicts updates nothing, so it cannot go with UpdateOnly")
	}
	if rec.Scalar && len(spec.Columns) == 1 {
		shape.Scalar = spec.Columns[0]
	}
	all, err := shape.fields(rec)
	if err == nil {
		err = validate(all, &shape)
	}
	if err != nil {
		return nil, nil, err
	}
	// The key is in the table's order, so that all callers lock rows in the same order.
	for _, c := range columns {
		if slices.Contains(spec.Key, c.name) || len(spec.Key) == 0 && c.primary {
			tg.key = append(tg.key, c.name)
		}
	}
	for _, name := range slices.Concat(spec.Key, tg.key, spec.Columns, spec.Update) {
		if fieldIndex(all, name) < 0 {
			have := list(all, func(_ int, f rowenc.Field) string { return quote(f.Column) })
			if len(spec.Key) == 0 && slices.Contains(tg.key, name) {
				return nil, nil, fmt.Errorf("the rows have no column %q for its primary key, only %s; add the field, or pass another Key", name, have)
			}
			return nil, nil, fmt.Errorf("an option names the column %q, but the rows have only %s", name, have)
		}
	}

	for _, f := range all {
		inKey, listed := slices.Contains(tg.key, f.Column), slices.Contains(slices.Concat(spec.Key, spec.Columns, spec.Update), f.Column)
		if spec.Columns != nil && !listed && !inKey {
			continue
		}
		i := columnIndex(columns, f.Column)
		if i < 0 {
			return nil, nil, fmt.Errorf("it has no column %q; tag the field `db:\"-\"`, or choose others with Columns", f.Column)
		}
		c := columns[i]
		if c.generated && inKey {
			return nil, nil, fmt.Errorf("the key column %q is generated, so the rows cannot supply it", c.name)
		}
		if c.generated || c.identity && !inKey && !listed {
			computed = append(computed, c.name)
			continue
		}
		fields, tg.columns, tg.overriding = append(fields, f), append(tg.columns, c.name), tg.overriding || c.identity
		if !inKey && !c.identity && !spec.SkipConflicts && (spec.Update == nil && !c.primary || slices.Contains(spec.Update, c.name)) {
			tg.update = append(tg.update, c.name)
		}
	}
	if len(tg.key) == 0 {
		return nil, nil, errors.New("it has no primary key; name the columns of a unique index with Key")
	}
	return fields, computed, nil
}
