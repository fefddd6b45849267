package relation

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// InsertSQL returns the statement that inserts a Rows' arrays, from $1 on, into a table.
// Unlike unnest in FROM, unnest in a select list stores nothing on the way.
func (l *Layout) InsertSQL(table string) string {
	insert := "INSERT INTO " + table + " (" + sqltext.QuoteAll("", l.Names) + ") SELECT "
	oids := l.forArrays.ArrayOIDs()
	if !l.marksNulls(l.forArrays) {
		return insert + sqltext.List(oids, func(i int, oid uint32) string {
			return "unnest(" + param(1+i, oid) + ")::" + l.Types[i].Base.Name
		})
	}
	cells := sqltext.List(oids, func(i int, oid uint32) string { return "unnest(" + param(1+i, oid) + ") AS c" + strconv.Itoa(i) })
	values := sqltext.List(l.Types, func(i int, t *catalog.Type) string {
		cell := "u.c" + strconv.Itoa(i)
		return restoreNulls(l.forArrays, i, cell, t.Base.Name, cell+"::"+t.Base.Name)
	})
	return insert + values + " FROM (SELECT " + cells + ") u"
}

func param(number int, arrayOID uint32) string {
	return "$" + strconv.Itoa(number) + "::" + catalog.BuiltinName(arrayOID)
}

func (l *Layout) marksNulls(encoder *rowenc.Encoder) bool {
	for i := range l.Names {
		if encoder.MarksNulls(i) {
			return true
		}
	}
	return false
}

func replaceMarker(array string) string {
	return "pg_catalog.array_replace(" + array + ", '" + rowenc.NullMarker + "', NULL)"
}

// restoreNulls returns converted, which is a cell of the ith column as a value of the type. If the
// cell is an array with NULL elements, the result has those in place of their markers.
func restoreNulls(encoder *rowenc.Encoder, i int, cell, typeName, converted string) string {
	if !encoder.MarksNulls(i) {
		return converted
	}
	elements := replaceMarker(cell + "::pg_catalog.text[]")
	restored := throughInputFunction(elements, typeName)
	if encoder.HoldsJSON(i) {
		restored = sqltext.Cast(elements, typeName) // in a JSON object the elements would stay strings
	}
	return "CASE WHEN pg_catalog.strpos(" + cell + ", '" + rowenc.NullMarker + "') > 0 THEN " + restored + " ELSE " + converted + " END"
}

// throughInputFunction converts text, or an array of it, and refuses a long value that a cast would cut.
func throughInputFunction(text, typeName string) string {
	return "(SELECT v FROM jsonb_to_record(jsonb_build_object('v', " + text + ")) r(v " + typeName + "\n))"
}

// The text of a COPY has no other way to spell a NULL element, so array_nulls is on while it lasts.
const (
	saveArrayNulls    = "SELECT set_config('pgtemp.array_nulls', current_setting('array_nulls'), true), set_config('array_nulls', 'on', true)"
	restoreArrayNulls = "SELECT set_config('array_nulls', current_setting('pgtemp.array_nulls'), true)"
)

func (l *Layout) copySQL(table string, encoder *rowenc.Encoder) []string {
	sql := "COPY " + table + " (" + sqltext.QuoteAll("", l.Names) + ") FROM STDIN"
	switch {
	case !encoder.Text:
		return []string{sql + " BINARY"}
	case l.marksNulls(encoder):
		return []string{saveArrayNulls, sql, restoreArrayNulls}
	}
	return []string{sql}
}

type selectKey struct {
	firstParam int
	estimate   int
	encoder    *rowenc.Encoder
	condition  string
	marked     bool // the arrays are literals with NULLs in them
}

// maxSelects bounds the texts that a layout keeps.
const maxSelects = 64

// SelectSQL returns a query over the arrays, from $firstParam on, that gives exactly what a
// table of the layout would hold.
func (r *Rows) SelectSQL(firstParam int) string { return r.SelectWhere(firstParam, "") }

// SelectWhere is SelectSQL with a condition, unless that is empty.
func (r *Rows) SelectWhere(firstParam int, condition string) string {
	l := r.layout
	key := selectKey{firstParam, estimateFor(r.Count), r.encoder, condition, r.literals && r.encoder.HasNull(r.buffer)}
	sql, ok := l.selects[key]
	if !ok {
		if len(l.selects) >= maxSelects {
			clear(l.selects)
		}
		sql = l.selectSQL(key)
		l.selects[key] = sql
	}
	return sql
}

// estimateFor rounds down to 32, 256, 2048 and so on, or to zero where the planner's own
// guess will do. Each step is one more cached statement. Erring low leans towards index
// probes, which the planner's default costs take for reads from disk.
func estimateFor(rows int) (estimate int) {
	for step := 32; step <= rows; step *= 8 {
		estimate = step
	}
	return estimate
}

func (l *Layout) selectSQL(key selectKey) string {
	rows := "SELECT " + sqltext.List(key.encoder.ArrayOIDs(), func(i int, oid uint32) string {
		array := param(key.firstParam+i, oid)
		if key.marked {
			array = replaceMarker(array)
		}
		return "unnest(" + array + ") AS c" + strconv.Itoa(i)
	})
	if key.estimate > 0 {
		// A cached plan takes any array for 10 elements, but believes the longest series
		// beside it. This one is no longer than the arrays, so it adds no rows.
		rows += fmt.Sprintf(", generate_series(1, %d) AS estimate", key.estimate)
	}
	values := sqltext.List(l.Names, func(i int, name string) string {
		return l.convert(key.encoder, i, "u.c"+strconv.Itoa(i)) + " AS " + sqltext.Quote(name)
	})
	// FOR UPDATE would reach into a subquery, and refuse its unnest. It passes over a CTE.
	sql := "WITH u AS (" + rows + ") SELECT " + values + " FROM u"
	switch {
	case key.condition != "" && l.sameModel != "":
		return sql + " WHERE " + key.condition + " AND " + l.sameModel
	case key.condition != "" || l.sameModel != "":
		return sql + " WHERE " + cmp.Or(key.condition, l.sameModel)
	}
	return sql
}

// convert gives a cell the type and the collation of the ith column.
func (l *Layout) convert(encoder *rowenc.Encoder, i int, cell string) string {
	t := l.Types[i]
	typeName := t.Name
	var value string
	switch {
	case t.Limited:
		value = throughInputFunction(cell+"::text", typeName)
	case t.Builtin() && t.Base == t:
		value = cell + "::" + typeName
	case t.Builtin() || t.Domain:
		value = cell + "::" + t.Base.Name + "::" + typeName
	default:
		// The value travels as text and is cast by name, so nothing about the type can be out of date.
		typeName = l.spellings[i]
		value = sqltext.Cast(cell, typeName)
	}
	value = restoreNulls(encoder, i, cell, typeName, value)
	if t.Collation.Name != "" {
		value += " COLLATE " + t.Collation.Name
	}
	return value
}
