package bulk

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

const ordinalColumn = "pgtemp_ordinal"

type target struct {
	spec                                       *Spec
	name, keyValues, predicate, current, check string
	fields                                     []rowset.Column
	places                                     []int
	columns, key, update, conditions           []string
	overriding, hasXmax, nullsRepeat           bool
}

var targets catalog.Cache[string, *target]

type chosen struct {
	rowset.Source
	tg *target
}

func (c chosen) Columns() ([]rowset.Column, error) { return c.tg.fields, nil }
func (c chosen) Each(yield func([]reflect.Value) error) error {
	values := make([]reflect.Value, len(c.tg.places))
	return c.Source.Each(func(row []reflect.Value) error {
		for i, at := range c.tg.places {
			values[i] = row[at]
		}
		return yield(values)
	})
}

// Upsert writes rows to a table in one statement.
func Upsert(ctx context.Context, s *session.Session, spec *Spec, rows rowset.Source, owner pool.Owner, exposed bool) (result Result, err error) {
	all, err := rows.Columns()
	if err != nil {
		return result, err
	}
	err = s.Do(ctx, func(conn *pgx.Conn) error {
		c := catalog.For(conn)
		read := false
		return c.Retry(func() bool { return !read || rows.Len() >= 0 }, func() (err error) {
			tg, err := targets.Get(c, fmt.Sprintf("%#v %v", *spec, all)+relation.Key(all), func() (*target, error) { return describe(ctx, c, spec, all) })
			if err != nil {
				return err
			}
			check := []pipeline.Statement{{SQL: tg.check, Prepare: true}}
			if rows.Len() < 0 {
				if err := c.Conn.Send(ctx, pipeline.Batch{Guarded: check}); err != nil {
					return err
				}
			}
			read = true
			var source rowset.Source = chosen{rows, tg}
			if spec.Repeats != RefuseRepeats {
				source = rowset.Numbered(source, ordinalColumn)
			}
			scope := s.Scope(exposed)
			err = pipeline.ErrSourceFailed
			defer func() { err = scope.Close(ctx, err) }()
			req := session.RelationRequest{Rows: source, MaxRows: 1 << 20, MaxValues: 1 << 30, MaxBytes: 4 << 20, Mode: pgx.QueryExecModeCacheStatement, Owner: owner}
			err = scope.WithRelation(ctx, req, func(r *session.Relation) error {
				var written int64
				var repeated *string
				batch := pipeline.Batch{Body: []pipeline.Statement{{SQL: tg.statement(r.SQL(1), true), Args: r.Arrays(), Binary: true, Prepare: !r.InTable(), Scan: []any{&written, &result.Inserted, &repeated}}}}
				if c.Conn.Status() != pipeline.Idle {
					batch.Guarded = check
				}
				if err := c.Conn.Send(ctx, batch); err != nil {
					return err
				}
				if repeated != nil {
					return fmt.Errorf("%w: (%s) = %s; pass FirstWins or LastWins to choose a row", ErrRepeatedKey, sqltext.QuoteAll("", tg.key), *repeated)
				}
				result.Updated = written - result.Inserted
				result.Skipped = int64(r.Len()) - written
				return nil
			})
			if pipeline.ServerError(err).Code == pgerrcode.InvalidColumnReference {
				err = fmt.Errorf("the key (%s) needs a unique index on those columns: %w", sqltext.QuoteAll("", tg.key), err)
			}
			if err != nil {
				return fmt.Errorf("pgtemp: upsert into %s: %w", tg.name, err)
			}
			return nil
		})
	})
	return result, err
}
func describe(ctx context.Context, c *catalog.Catalog, spec *Spec, all []rowset.Column) (*target, error) {
	table, err := c.Table(ctx, spec.Table)
	if err != nil {
		return nil, err
	}
	tg := &target{spec: spec, name: table.Name, hasXmax: table.HasXmax}
	fields, computed, err := tg.choose(all, table)
	if err != nil {
		return nil, fmt.Errorf("pgtemp: upsert into %s: %w", tg.name, err)
	}
	unchanged := []string{table.SameTable()}
	for _, index := range table.Indexes {
		if slices.Equal(slices.Sorted(slices.Values(index.Columns)), slices.Sorted(slices.Values(tg.key))) {
			tg.predicate = index.Predicate
			tg.nullsRepeat = index.NullsEqual
			unchanged = append(unchanged, index.Exists())
			break
		}
	}
	tg.conditions = sqltext.Conditions(tg.predicate, c.Conn.Backslashes(), func(name string) bool { return table.Column(name) != nil && !slices.Contains(tg.columns, name) })
	for _, name := range computed {
		unchanged = append(unchanged, table.ColumnIs(name, "attgenerated <> '' OR attidentity = 'a'"))
	}
	var keyValues []string
	for _, name := range tg.key {
		column := table.Column(name)
		t, err := c.TypeOf(ctx, column.TypeOID, column.Modifier)
		if err != nil {
			return nil, err
		}
		value := sqltext.Quote(name)
		if t != t.Base && !t.Limited {
			value += "::" + t.Name
			unchanged = append(unchanged, table.ColumnIs(name, fmt.Sprint("atttypmod = ", column.Modifier)))
		}
		if column.Collation != "" {
			value += " COLLATE " + column.Collation
		}
		keyValues = append(keyValues, value)
	}
	tg.keyValues = strings.Join(keyValues, ", ")
	declared := make([]*catalog.Type, len(fields))
	for i, f := range fields {
		declared[i], err = c.TypeOf(ctx, table.Column(f.Name).TypeOID, catalog.NoModifier)
		if err != nil {
			return nil, err
		}
		fields[i].Type = declared[i].Base.Name
	}
	tg.fields = fields
	tg.current = catalog.SameTypes(sqltext.QuoteAll("(NULL::"+table.RowType+").", tg.columns), declared) + " AND " + catalog.Unchanged.SQL(strings.Join(unchanged, " AND ")) + " = 0"
	tg.check = "SELECT " + tg.current + catalog.FromNullRow(tg.name)
	return tg, nil
}

// statement returns the upsert. Its result is the rows written, those of them inserted,
// and a repeated key. Rows are written in key order, so that concurrent calls cannot deadlock.
func (tg *target) statement(source string, careful bool) string {
	key, columns := tg.keyValues, sqltext.QuoteAll("", tg.columns)
	whole := "num_nulls(" + key + ") = 0" // keys with a NULL in them are all different
	if tg.nullsRepeat {
		whole = "num_nulls(" + key + ") >= 0"
	}
	for _, condition := range tg.conditions {
		whole += " AND (" + condition + ") IS TRUE" // and so are those of rows that a partial index leaves out
	}
	with, from, repeated := "WITH input AS ("+source+")", columns+" FROM input ORDER BY "+key, "NULL"
	switch {
	case tg.spec.Repeats != RefuseRepeats:
		distinct := key + ", CASE WHEN NOT (" + whole + ") THEN " + ordinalColumn + " END"
		from = "DISTINCT ON (" + distinct + ") " + columns + " FROM input ORDER BY " + distinct + ", " + ordinalColumn
		if tg.spec.Repeats == LastWins {
			from += " DESC"
		}
	case careful:
		with += ", repeated AS (SELECT ROW(" + key + ")::text FROM input WHERE " + whole + " GROUP BY " + key + " HAVING count(*) > 1 LIMIT 1)"
		from, repeated = columns+" FROM input WHERE NOT EXISTS (TABLE repeated) ORDER BY "+key, "(TABLE repeated)"
	}
	insert := "INSERT INTO " + tg.name + " AS t (" + columns + ")"
	if tg.overriding {
		insert += " OVERRIDING SYSTEM VALUE"
	}
	action, isNew := tg.onConflict()
	if len(tg.update) > 0 && !tg.hasXmax {
		from = "* FROM (SELECT " + from + " OFFSET 0) sorted WHERE " + setFlag("")
	}
	if tg.predicate != "" {
		action = "WHERE " + tg.predicate + " " + action
	}
	return with + ", written AS (" + insert + " SELECT " + from + " ON CONFLICT (" + sqltext.QuoteAll("", tg.key) + ") " + action + " RETURNING " + isNew +
		" AS new) SELECT count(*), count(*) FILTER (WHERE new), " + repeated + " FROM written WHERE " + tg.current
}

// Without xmax to go by, a setting tells updates from inserts. It is cleared as each row
// is read and set when that meets a conflict, so a trigger that skips the row upsets no count.
const unflagged = "current_setting('pgtemp.updated') = ''"

func setFlag(value string) string {
	return "set_config('pgtemp.updated', '" + value + "', true) IS NOT NULL"
}

// onConflict returns the action, and a test of whether a written row was inserted.
func (tg *target) onConflict() (action, isNew string) {
	if len(tg.update) == 0 {
		return "DO NOTHING", "true"
	}
	action = "DO UPDATE SET " + sqltext.List(tg.update, func(_ int, name string) string { return sqltext.Quote(name) + " = excluded." + sqltext.Quote(name) })
	changed := "true"
	if tg.spec.SkipUnchanged {
		// Comparing stored bytes works for types without equality, and tells 1.0 from 1.00.
		changed = "NOT record_image_eq(ROW(" + sqltext.QuoteAll("t.", tg.update) + "), ROW(" + sqltext.QuoteAll("excluded.", tg.update) + "))"
	}
	if tg.hasXmax {
		return action + " WHERE " + changed, "t.xmax = 0"
	}
	return action + " WHERE " + setFlag("yes") + " AND " + changed, unflagged
}

// choose settles the key and the columns to write and update. It also returns the
// columns that the rows have but the target computes.
func (tg *target) choose(all []rowset.Column, table *catalog.Table) (fields []rowset.Column, computed []string, err error) {
	spec := tg.spec
	if spec.SkipConflicts && len(spec.Update) > 0 {
		return nil, nil, errors.New("SkipConflicts updates nothing, so it cannot go with UpdateOnly")
	}
	if all[0].Name == "" {
		all = slices.Clone(all)
		all[0].Name = rowset.DefaultName
		if len(spec.Columns) == 1 {
			all[0].Name = spec.Columns[0]
		}
	}
	primary := func(name string) bool {
		return len(table.Indexes) > 0 && table.Indexes[0].Primary && slices.Contains(table.Indexes[0].Columns, name)
	}
	// The key is in the table's order, so that all callers lock rows in the same order.
	for _, c := range table.Columns {
		if slices.Contains(spec.Key, c.Name) || len(spec.Key) == 0 && primary(c.Name) {
			tg.key = append(tg.key, c.Name)
		}
	}
	for _, name := range slices.Concat(spec.Key, tg.key, spec.Columns, spec.Update) {
		if !slices.ContainsFunc(all, func(f rowset.Column) bool { return f.Name == name }) {
			have := sqltext.List(all, func(_ int, f rowset.Column) string { return sqltext.Quote(f.Name) })
			if len(spec.Key) == 0 && slices.Contains(tg.key, name) {
				return nil, nil, fmt.Errorf("the rows have no column %q for its primary key, only %s; add the field, or pass another Key", name, have)
			}
			return nil, nil, fmt.Errorf("an option names the column %q, but the rows have only %s", name, have)
		}
	}

	for at, f := range all {
		inKey, listed := slices.Contains(tg.key, f.Name), slices.Contains(slices.Concat(spec.Key, spec.Columns, spec.Update), f.Name)
		if spec.Columns != nil && !listed && !inKey {
			continue
		}
		if !listed && f.Tag.Get("db") == "" && (f.Tag.Get("gorm")+f.Tag.Get("bun")+f.Tag.Get("pg")+f.Tag.Get("xorm")) != "" {
			return nil, nil, fmt.Errorf("field %s has another mapper's tag; tag it `db:\"name\"` or `db:\"-\"`, choose with Columns, or use pgtempgorm or pgtempbun", f.Field)
		}
		c := table.Column(f.Name)
		if c == nil {
			return nil, nil, fmt.Errorf("it has no column %q; tag the field `db:\"-\"`, or choose others with Columns", f.Name)
		}
		if c.Generated && inKey {
			return nil, nil, fmt.Errorf("the key column %q is generated, so the rows cannot supply it", c.Name)
		}
		if c.Generated || c.Always && !inKey && !listed {
			computed = append(computed, c.Name)
			continue
		}
		fields, tg.columns, tg.overriding = append(fields, f), append(tg.columns, c.Name), tg.overriding || c.Always
		tg.places = append(tg.places, at)
		if !inKey && !c.Always && !spec.SkipConflicts && (spec.Update == nil && !primary(c.Name) || slices.Contains(spec.Update, c.Name)) {
			tg.update = append(tg.update, c.Name)
		}
	}
	if len(tg.key) == 0 {
		return nil, nil, errors.New("it has no primary key; name the columns of a unique index with Key")
	}
	return fields, computed, nil
}
