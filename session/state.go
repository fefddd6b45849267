package session

import (
	"time"

	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/pool"
)

type table = pool.Table[tableState, *Lease]

// presence is whether a table exists on the server. Package pool knows who holds it.
//
//	          created, found
//	  absent ───────────────→ present
//	    ↑ ↓  ←───────────────   ↑ ↓       ↓ doubt
//	    │ │   dropped, missing  │ │       ↑ confirmed by the catalog
//	maybeAbsent              maybePresent
//
// A doubt comes from a rollback that may have undone DDL, or from DDL of the user's.
// The catalog is asked about such a table before its next lease.
type presence uint8

const (
	absent presence = iota
	present
	maybeAbsent
	maybePresent
)

// tableState is what the session believes about a table on the server. Only speed
// depends on the belief, because every hand-out checks the table and empties it.
// The methods in this file are the only ones that change its presence.
type tableState struct {
	presence presence
	// seenIn is the ID of the transaction in which the catalog was last asked about it.
	seenIn string

	oid uint32
	// definition is what definitionSQL gave when the table was as we declared it. It is
	// empty if the next answer is to be believed.
	definition string
	size       tableSize
	// mayHoldRows is cleared once an emptying has committed.
	mayHoldRows bool
	// givenRows is how many rows its last lease was given, if all of that lease's SQL was read, and else zero.
	givenRows int64
	// ownersWrite is set once it has held another number.
	ownersWrite bool
	// handOuts counts its leases.
	handOuts int
	// carriedFrom is the count of hand-outs before which its loads do not wait for a statement.
	carriedFrom int
	// grownLoads is positive once a small table has got column statistics. They cannot be
	// removed, so each load must renew them. It counts down the loads until the table is retired.
	grownLoads int
	// nextDrop is when to try again to drop it, after something of the user's depended on it.
	nextDrop time.Time

	tokenSetting string
	sql          tableSQL
}

// tableSQL is the text that a table needs at every lease, built once.
type tableSQL struct {
	layout *relation.Layout
	insert string
	delete string
}

// tableSize is what decides when a table is truncated and analyzed.
type tableSize struct {
	pages     int
	bytes     int // at most this many are in the TOAST table, which pages leaves out
	budget    int // pages of dead rows that its last load would put up with
	emptiedAt time.Time
	// statRows and statPages are what the planner believes. statPages is zero if it has no row count.
	statRows, statPages int
}

// exists reports whether the table was there when we last knew.
func (s *tableState) exists() bool { return s.presence == present || s.presence == maybePresent }

// inDoubt reports whether that may no longer be so.
func (s *tableState) inDoubt() bool { return s.presence == maybeAbsent || s.presence == maybePresent }

// doubt notes that the table may have been created, changed or dropped without our knowing.
func (s *tableState) doubt() {
	s.seenIn = ""
	if s.exists() {
		s.presence = maybePresent
	} else {
		s.presence = maybeAbsent
	}
}

// emptied notes a CREATE or a TRUNCATE.
func (s *tableState) emptied() {
	s.presence = present
	s.seenIn = ""
	s.size = tableSize{budget: s.size.budget, emptiedAt: time.Now()}
}

// dropped notes a DROP.
func (s *tableState) dropped() {
	s.presence = absent
	s.seenIn = ""
}

// seen notes what the catalog said in the transaction with the given ID, which is empty
// for one that has written nothing. It reports whether no rollback can change the answer.
func (s *tableState) seen(exists bool, xid string) (committed bool) {
	sameAsEarlier := s.inDoubt() && s.exists() == exists && s.seenIn != "" && s.seenIn != xid
	s.seenIn = xid
	if exists {
		s.presence = present
	} else {
		s.presence = absent
	}
	return xid == "" || sameAsEarlier
}

// doubtUntilNextTx keeps an answer in doubt until another transaction gets the same.
func (s *tableState) doubtUntilNextTx() {
	xid := s.seenIn
	s.doubt()
	s.seenIn = xid
}

// filled notes that rows were added.
func (s *tableState) filled(n loadSize) {
	s.mayHoldRows = true
	s.size.bytes += n.bytes
	s.size.pages += n.pages()
	if n.rows > 0 {
		s.size.pages = max(s.size.pages, 1)
	}
}

// analyzed notes an ANALYZE that found so many rows.
func (s *tableState) analyzed(rows int) {
	s.size.statRows = rows
	s.size.statPages = s.size.pages
}

// measureEvery is the most hand-outs that go by without asking for a table's size.
const measureEvery = 8

// sizeIsKnown reports whether the last owner left just the rows that it was given, so that the
// table has probably grown by no more than those.
func (s *tableState) sizeIsKnown() bool {
	return !s.mayHoldRows && s.givenRows > 0 && !s.ownersWrite && s.handOuts%measureEvery != 0
}

// hasStatistics reports whether pg_stats may hold values from the table's rows.
func hasStatistics(t *table) bool { return t.Shape().Class == pool.Large || t.Data.grownLoads > 0 }

// isNamed reports whether the user chose the table's name. Such a table serves one lease.
func isNamed(t *table) bool { return t.Shape().Name != "" }

// holder returns the lease that holds the table, or nil.
func holder(t *table) *Lease {
	if hold := t.Lease(); hold != nil {
		return hold.Data
	}
	return nil
}
