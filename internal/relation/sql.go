package relation

import (
	"fmt"
	"strconv"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// InsertSQL returns the statement that inserts a Rows' arrays, from $1 on, into a table.
// Unlike unnest in FROM, unnest in a select list stores nothing on the way.
func (l *Layout) InsertSQL(table string) string {
	values := sqltext.List(l.forArrays.ArrayOIDs(), func(i int, oid uint32) string {
		return unnest(1+i, oid) + "::" + l.Types[i].Base.Name
	})
	return "INSERT INTO " + table + " (" + sqltext.QuoteAll("", l.Names) + ") SELECT " + values
}

func unnest(param int, arrayOID uint32) string {
	return "unnest($" + strconv.Itoa(param) + "::" + catalog.BuiltinName(arrayOID) + ")"
}

func (l *Layout) copySQL(table string, encoder *rowenc.Encoder) string {
	sql := "COPY " + table + " (" + sqltext.QuoteAll("", l.Names) + ") FROM STDIN"
	if encoder.Text {
		return sql
	}
	return sql + " BINARY"
}

type selectKey struct {
	firstParam int
	estimate   int
	encoder    *rowenc.Encoder
}

// maxSelects bounds the texts that a layout keeps.
const maxSelects = 64

// SelectSQL returns a query over the arrays, from $firstParam on, that gives exactly what a
// table of the layout would hold.
func (r *Rows) SelectSQL(firstParam int) string {
	l := r.layout
	key := selectKey{firstParam, estimateFor(r.Count), r.encoder}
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
		return unnest(key.firstParam+i, oid) + " AS c" + strconv.Itoa(i)
	})
	if key.estimate > 0 {
		// A cached plan takes any array for 10 elements, but believes the longest series
		// beside it. This one is no longer than the arrays, so it adds no rows.
		rows += fmt.Sprintf(", generate_series(1, %d) AS estimate", key.estimate)
	}
	values := sqltext.List(l.Names, func(i int, name string) string {
		return l.convert(i, "u.c"+strconv.Itoa(i)) + " AS " + sqltext.Quote(name)
	})
	// FOR UPDATE would reach into a subquery, and refuse its unnest. It passes over a CTE.
	return "WITH u AS (" + rows + ") SELECT " + values + " FROM u"
}

// convert gives a value the type and the collation of the ith column.
func (l *Layout) convert(i int, value string) string {
	t := l.Types[i]
	switch {
	case t.Limited:
		// A cast would cut a long value. This goes through the type's input function, which refuses it.
		value = "(SELECT v FROM jsonb_to_record(jsonb_build_object('v', " + value + "::text)) r(v " + t.Name + "))"
	case t.Builtin() || t.Domain:
		value += "::" + t.Base.Name + "::" + t.Name
	default:
		// The value travels as text and is cast by name, so nothing about the type can be out of date.
		value = sqltext.Cast(value, l.spellings[i])
	}
	if t.Collation.Name != "" {
		value += " COLLATE " + t.Collation.Name
	}
	return value
}
