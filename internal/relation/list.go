package relation

import (
	"strconv"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// Scalars reports whether the layout is one column that does not hold arrays, so that an array can hold its values.
func (l *Layout) Scalars() bool {
	return len(l.Types) == 1 && !l.forArrays.IsArray(0) && !l.Types[0].NoArrayLiteral
}

// List returns the rows as one array of the column's type: an expression, and the argument for its
// parameter. The planner sees its values, as it would those of a plain parameter. The expression is
// empty if such an array would not give exactly what a table would hold.
func (r *Rows) List(number int) (sql string, arg any) {
	l := r.layout
	t := l.Types[0]
	if r.Copied || !l.Scalars() || t.Limited || t.Domain || t.Collation.Name != "" || l.sameModel != "" {
		return "", nil
	}
	sql = l.listSQL(number)
	array := r.encoder.TakeArrays(r.buffer)[0]
	if t.Builtin() && !r.encoder.Text {
		return sql, rowenc.NewParam(array)
	}
	if r.encoder.HasNull(r.buffer) {
		sql = "pg_catalog.array_append(" + sql + ", NULL)" // whatever array_nulls is
	}
	return sql, rowenc.NewTextParam(rowenc.LiteralWith(array, ""))
}

func (l *Layout) listSQL(number int) string {
	if l.listParam == number {
		return l.list
	}
	typeName := l.Types[0].Name
	if !l.Types[0].Builtin() {
		typeName = l.spellings[0] + "\n" // the spelling may end with a comment
	}
	l.list = sqltext.Cast("$"+strconv.Itoa(number), typeName+"[]")
	l.listParam = number
	return l.list
}
