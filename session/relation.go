package session

import (
	"math"
	"time"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// relation is what the session believes about a table on the server. Only speed
// depends on the belief: every hand-out checks the table and empties it.
type relation struct {
	present bool
	// foreign is set if another table of ours, which must go first, has its name.
	foreign bool
	// doubted is set if a rollback that we could not see may have changed it.
	doubted bool
	// seenIn is the transaction in which a doubted table was last looked at.
	seenIn string
	// revivable is set if it was found missing where a rollback could bring it back.
	revivable bool
	// dirty is set if it may hold committed rows.
	dirty bool
	// pinnedUntil is when to try again to drop it, after something of the user's depended on it.
	pinnedUntil time.Time

	// trusted is how many more loads may go by our own count of its pages. Asking for
	// the size takes system calls, but only that shows what its owners have written.
	trusted int

	// described is positive once a small table has column statistics. They cannot be removed,
	// so each load must renew them. It counts the loads until the table is retired for that.
	described int

	pages     int
	budget    int // pages of dead rows that its last load would put up with
	bytes     int // loaded since the last reset; bounds the TOAST table, which pages leaves out
	resetAt   time.Time
	statRows  int
	statPages int // zero if the planner has no row count

	seat seat
	sql  tableSQL
}

const (
	pageSize    = 8192
	rowOverhead = 24
	valueBytes  = 12 // a guess, for rows that are not yet encoded

	// A small load removes the last owner's rows with DELETE, which writes no catalog.
	// Nothing vacuums a temp table, so it is truncated when dead pages pass a budget.
	minBudget    = 8
	budgetScale  = 48
	maxDeadBytes = 8 << 20

	loadsPerProbe  = 8
	describedLoads = 100

	// The planner scales its row count by the table's size, so dead pages inflate it.
	// ANALYZE runs when it would be this many times off.
	maxMisestimate = 4
	// Estimates up to this many rows all lead to the same plans.
	fewRows = 10
)

// stored is the number of bytes that the rows take in a table.
func (n size) stored() int { return n.bytes + n.rows*rowOverhead }

func (n size) pages() int { return n.stored() / pageSize }

// budget is zero for a load that should start on an empty file: a large one, or an
// empty one, whose count of zero rows per page would stick when its owner fills it.
func (n size) budget(inTx bool) int {
	if pool.ClassOf(n.rows) == pool.Large {
		return 0
	}
	// Every scan pays for the dead pages, and a reset's cost is shared by the loads
	// before it. The sum is least near the square root of a load's growth.
	budget := max(minBudget, int(budgetScale*math.Sqrt(float64(n.stored())/pageSize)))
	if inTx {
		return 3 * budget // there a reset also makes the user's commit wait for the disk
	}
	return budget
}

// plan is the catalog work that goes with a load.
type plan struct {
	create, reset, analyze bool
	budget                 int
}

// routine reports whether there is none.
func (p plan) routine() bool { return !p.create && !p.reset && !p.analyze }

func (r *relation) plan(class pool.Class, n size, inTx bool, maxAge time.Duration) plan {
	p := plan{create: !r.present, budget: n.budget(inTx)}
	p.reset = r.present && (r.pages > p.budget || r.bytes > maxDeadBytes || time.Since(r.resetAt) > maxAge)
	p.analyze = p.create || p.reset || class == pool.Large || r.described > 0 || r.misestimates(n.rows, r.pages+n.pages())
	return p
}

func (r *relation) misestimates(rows, pages int) bool {
	if r.statPages == 0 {
		return true
	}
	rows, estimate := max(rows, fewRows), max(r.statRows*max(pages, 1)/r.statPages, fewRows)
	return estimate > maxMisestimate*rows || rows > maxMisestimate*estimate
}

// emptied notes a CREATE or a TRUNCATE.
func (r *relation) emptied() {
	r.present, r.foreign, r.resetAt = true, false, time.Now()
	r.pages, r.bytes, r.statRows, r.statPages = 0, 0, 0, 0
}

// filled notes that rows were added, and an ANALYZE of the total if that is not negative.
func (r *relation) filled(n size, analyzedRows int) {
	r.dirty = true
	r.bytes += n.bytes
	if r.pages += n.pages(); n.rows > 0 {
		r.pages = max(r.pages, 1)
	}
	if analyzedRows >= 0 {
		r.statRows, r.statPages = analyzedRows, r.pages
	}
}
