package bulk

import (
	"errors"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

const noneInChild pipeline.Assertion = "pgtemp: a child table has a key"

var errKeyInChild = errors.New("a row's key is stored in a table that inherits from it, which its unique index does not cover; " +
	"write that row to the child, or leave the children out with a view that selects FROM ONLY the parent")

// missesChildren reports whether a query of the table may give rows that ON CONFLICT does not see.
func (p *plan) missesChildren() bool { return p.table.MayHaveChildren && p.usesOnConflict() }

// matchedTable returns the FROM item with the stored rows that the write can match to its input.
func (p *plan) matchedTable() string {
	if p.missesChildren() {
		return "ONLY " + p.table.Name
	}
	return p.table.Name
}

// checkChildren returns a condition that fails if the write stores a key that a child has. For a sync it fails
// if the parent has the key too, because the child's row would be neither updated nor removed.
// It compares counts, since to read tableoid takes a right that the role may lack.
func (s *statement) checkChildren() string {
	if !s.missesChildren() {
		return ""
	}
	countIn := func(table string) string {
		if s.spec.Verb == Sync {
			return "(SELECT count(*) FROM pgtemp_chosen excluded JOIN " + table + " t ON " + s.matches() + ")"
		}
		return "(SELECT count(*) FROM pgtemp_chosen excluded WHERE EXISTS (SELECT FROM " + table + " t WHERE " + s.matches() + "))"
	}
	return noneInChild.SQL(countIn(s.table.Name)+" = "+countIn(s.matchedTable())) + " = 0"
}
