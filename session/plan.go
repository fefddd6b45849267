package session

import (
	"math"
	"time"

	"github.com/gopgtemp/go-pgtemp/pool"
)

const (
	pageSize    = 8192
	rowOverhead = 24

	// A small load removes the last owner's rows with DELETE, which writes no catalog.
	// Nothing vacuums a temp table, so it is truncated when dead pages pass a budget.
	minBudget    = 8
	budgetScale  = 48
	maxDeadBytes = 8 << 20

	// The planner scales its row count by the table's size, so dead pages inflate it.
	// ANALYZE runs when it would be this many times off.
	maxMisestimate = 4
	// Estimates up to this many rows all lead to the same plans.
	fewRows = 10
)

// loadSize is an amount of encoded rows.
type loadSize struct{ rows, bytes int }

// stored is the number of bytes that the rows take in a table.
func (n loadSize) stored() int { return n.bytes + n.rows*rowOverhead }

func (n loadSize) pages() int { return n.stored() / pageSize }

// situation is all that the plan of a hand-out depends on.
type situation struct {
	exists         bool
	hasStatistics  bool
	size           tableSize
	load           loadSize
	inTx           bool
	cannotTruncate bool // a cursor is open on the table, or the transaction is read-only
	now            time.Time
	maxAge         time.Duration
}

// plan is the catalog work that goes with a load. A warm load has none.
type plan struct {
	create, truncate, analyze bool
	// budget is the pages of dead rows that the load puts up with.
	budget int
}

func (p plan) writesCatalog() bool { return p.create || p.truncate || p.analyze }

// planLoad decides how a table is made ready for a load.
func planLoad(s situation) plan {
	p := plan{create: !s.exists, budget: s.budget()}
	needsTruncate := s.size.pages > allowance(p.budget, s.inTx) || s.size.bytes > maxDeadBytes || s.now.Sub(s.size.emptiedAt) > s.maxAge
	p.truncate = s.exists && needsTruncate && !s.cannotTruncate
	p.analyze = p.create || p.truncate || s.hasStatistics || s.size.misestimates(s.load.rows, s.size.pages+s.load.pages())
	return p
}

// budget is zero for a load that should start on an empty file: a large one, or an empty
// one, whose count of zero rows to a page would stick when its owner fills it.
func (s *situation) budget() int {
	if s.load.rows == 0 || s.load.rows > pool.SmallRows {
		return 0
	}
	// Every scan pays for the dead pages, and a TRUNCATE's cost is shared by the loads
	// before it. The sum is least near the square root of a load's growth.
	return max(minBudget, int(budgetScale*math.Sqrt(float64(s.load.stored())/pageSize)))
}

// allowance returns the dead pages past which a table is truncated. In a transaction that also
// makes the user's commit wait for the disk, so it is better left for just before the next BEGIN.
func allowance(budget int, inTx bool) int {
	if inTx {
		return 3 * budget
	}
	return budget
}

// misestimates reports whether the planner would be far off about a table of this many rows and pages.
func (s *tableSize) misestimates(rows, pages int) bool {
	if s.statPages == 0 {
		return true
	}
	rows = max(rows, fewRows)
	estimate := max(s.statRows*max(pages, 1)/s.statPages, fewRows)
	return estimate > maxMisestimate*rows || rows > maxMisestimate*estimate
}
