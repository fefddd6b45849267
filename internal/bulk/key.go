package bulk

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// key is how a write tells which stored row an input row stands for.
type key struct {
	// Index has the key's parts. Its OID is zero if no unique index is behind them.
	catalog.Index
	// columns are those that the parts read.
	columns []string
}

// namedKey returns the columns of Key, or else of the primary key. They are in the
// table's order, so that all callers lock rows in the same order.
func namedKey(spec *Spec, table *catalog.Table) (columns []string, err error) {
	switch {
	case spec.keyless():
		return nil, nil
	case len(spec.Key) == 0 && table.PrimaryKey() == nil:
		return nil, errors.New("it has no primary key; name the columns of a unique index with Key, or use Insert")
	case len(spec.Key) == 0:
		return table.PrimaryKey(), nil
	}
	for _, c := range table.Columns {
		if slices.Contains(spec.Key, c.Name) {
			columns = append(columns, c.Name)
		}
	}
	return columns, nil
}

// findKey returns the key on the columns. Update and Delete compare them as they are. A verb that
// inserts must go by a unique index, which may be partial or on expressions.
func (p *plan) findKey(columns []string) (*key, error) {
	var plain, others []catalog.Index
	for _, index := range p.table.Indexes {
		switch {
		case !slices.Equal(p.columnsIn(index.Parts...), columns):
		case index.Predicate == "" && !slices.Contains(index.Columns, ""):
			plain = append(plain, index)
		default:
			others = append(others, index)
		}
	}
	k := &key{columns: columns}
	switch {
	case !p.spec.Verb.inserts() || !p.table.Stored: // of a view's key, the server has the last word
		k.Index = p.plainParts(columns)
		if len(plain) > 0 {
			k.OID = plain[0].OID
			k.Deferrable = plain[0].Deferrable
		}
	case len(plain) > 0:
		k.Index = plain[0]
		for _, index := range plain {
			k.Deferrable = k.Deferrable || index.Deferrable // ON CONFLICT refuses all if it refuses one
		}
	case len(others) == 1:
		k.Index = others[0]
	case len(others) > 1:
		return nil, fmt.Errorf("the key (%s) has several partial or expression indexes, and none on just those columns", k)
	default:
		return nil, fmt.Errorf("the key (%s) needs a unique index on those columns", k)
	}
	return k, nil
}

// keyIsUnique reports whether there is a key, and no two stored rows can share it.
func (p *plan) keyIsUnique() bool {
	return p.key != nil && p.key.OID != 0 && !p.key.Deferrable && !p.table.MayHaveChildren
}

func (k *key) String() string { return sqltext.QuoteAll("", k.columns) }

func (p *plan) plainParts(columns []string) catalog.Index {
	index := catalog.Index{Columns: columns}
	for _, name := range columns {
		index.Parts = append(index.Parts, sqltext.Quote(name))
		index.Collations = append(index.Collations, p.table.Column(name).Collation)
		index.Equals = append(index.Equals, "=")
	}
	return index
}

// columnsIn returns the columns that expressions from the catalog read, in the table's order.
func (p *plan) columnsIn(expressions ...string) (columns []string) {
	read := make(map[string]bool)
	sqltext.ReplaceColumns(strings.Join(expressions, ", "), p.backslashes, func(name string) string {
		read[name] = true
		return ""
	})
	for _, c := range p.table.Columns {
		if read[c.Name] {
			columns = append(columns, c.Name)
		}
	}
	return columns
}

// inputsOf is columnsIn, with each column that the table will compute replaced by those that it is computed from.
func (p *plan) inputsOf(expressions ...string) (columns []string) {
	for _, name := range p.columnsIn(expressions...) {
		c := p.table.Column(name)
		if c.Generated && p.spec.Verb.inserts() {
			columns = append(columns, p.columnsIn(c.Default)...)
		} else {
			columns = append(columns, name)
		}
	}
	return columns
}

// The aliases of the two rows, in our SQL as in the programmer's.
const (
	storedRow = "t"
	inputRow  = "excluded"
)

// over returns an expression from the catalog as it applies to the stored row or the input row.
func (p *plan) over(row, expression string) string {
	return sqltext.ReplaceColumns(expression, p.backslashes, func(name string) string {
		c := p.table.Column(name)
		switch {
		case c == nil:
			return ""
		case row == inputRow && c.Generated && p.spec.Verb.inserts():
			return "(" + p.over(row, c.Default) + ")::" + p.types[name].Name
		}
		return row + "." + sqltext.Quote(name)
	})
}

// valuesOf returns an index's parts for one of the rows, as the index compares them.
func (p *plan) valuesOf(index *catalog.Index, row string) []string {
	values := make([]string, len(index.Parts))
	for i, part := range index.Parts {
		values[i] = "(" + p.over(row, part) + ")"
		t := p.types[index.Columns[i]]
		if t != nil && t.Domain {
			values[i] += "::" + t.Base.Name // a domain over an enum has no equality of its own
		}
		if index.Collations[i] != "" {
			values[i] += " COLLATE " + index.Collations[i]
		}
	}
	return values
}

func (p *plan) keyOf(row string) []string { return p.valuesOf(&p.key.Index, row) }

// indexed returns the condition that the key's index covers a row.
func (p *plan) indexed(row string) string {
	if p.key.Predicate == "" {
		return ""
	}
	return "(" + p.over(row, p.key.Predicate) + ")"
}

// mayBeNull reports whether a stored row can have a NULL in the key's ith part.
func (p *plan) mayBeNull(i int) bool {
	c := p.table.Column(p.key.Columns[i])
	return c == nil || !c.NotNull
}

func (p *plan) keyMayBeNull() bool {
	for i := range p.key.Parts {
		if p.mayBeNull(i) {
			return true
		}
	}
	return false
}

// sameKey returns the condition that the stored row has these values for its key.
func (p *plan) sameKey(values []string, nullsEqual bool) string {
	conditions := []string{p.indexed(storedRow)}
	for i, stored := range p.keyOf(storedRow) {
		same := stored + " " + p.key.Equals[i] + " " + values[i]
		if nullsEqual && p.mayBeNull(i) { // IS NOT DISTINCT FROM could use no index
			same = "(" + same + " OR " + stored + " IS NULL AND " + values[i] + " IS NULL)"
			// An OR cannot be hashed, so a join would go by the other parts alone, in quadratic time.
			same += " AND ARRAY[" + stored + "] = ARRAY[" + values[i] + "]"
		}
		conditions = append(conditions, same)
	}
	return and(conditions...)
}

// nullsAsValues returns a list that is equal for two keys where IS NOT DISTINCT FROM would hold, but that can be
// hashed or merged. Arrays take NULL elements for equal. ARRAY[] makes a NULL array an empty one, so num_nulls tells those apart.
func nullsAsValues(values ...string) string {
	return sqltext.List(values, func(_ int, value string) string { return "ARRAY[" + value + "], num_nulls(" + value + ")" })
}

// matches returns the condition that the input row stands for the stored row.
func (p *plan) matches() string {
	return and(p.sameKey(p.keyOf(inputRow), p.key.NullsEqual), p.indexed(inputRow))
}

// canRepeat returns the condition that an input row's key can equal that of another.
// One with a NULL cannot, nor one that the database is to choose or a partial index leaves out.
func (p *plan) canRepeat() string {
	conditions := []string{p.indexed(inputRow)}
	for i, value := range p.keyOf(inputRow) {
		c := p.column(p.key.Columns[i])
		if !p.key.NullsEqual || c != nil && c.zeroIsOmitted {
			conditions = append(conditions, "num_nulls("+value+") = 0")
		}
	}
	return "(" + and(conditions...) + ") IS TRUE"
}

// and joins the conditions that are not empty.
func and(conditions ...string) string {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(c string) bool { return c == "" })
	if len(conditions) == 0 {
		return "true"
	}
	return strings.Join(conditions, " AND ")
}
