// Package txstack mirrors the transaction levels of one PostgreSQL session, to
// know which tables and leases a rollback undoes. It does no I/O.
//
// The caller reports each control statement that succeeded, and each thing it did
// to a table. T identifies a table and L a lease. A [Stack] belongs to the
// goroutine that uses the connection.
package txstack

import "slices"

// Record is what happened to one table within a level.
type Record[L comparable] struct {
	// Created is set if the table was created.
	Created bool
	// Changed is set if it was truncated, dropped or found missing, so that what
	// is known of it may not hold after a rollback.
	Changed bool
	// Lease is the latest lease taken on it, or the zero L. Earlier ones had ended
	// by then, so a level stays small however many leases it serves.
	Lease L
}

// Records holds the record of each table.
type Records[T, L comparable] map[T]Record[L]

func (rs *Records[T, L]) add(table T, later Record[L]) {
	if *rs == nil {
		*rs = make(Records[T, L])
	}
	r := (*rs)[table]
	r.Created = r.Created || later.Created
	r.Changed = r.Changed || later.Changed
	if none := *new(L); later.Lease != none {
		r.Lease = later.Lease
	}
	(*rs)[table] = r
}

type level[T, L comparable] struct {
	savepoint string // empty for the transaction itself
	records   Records[T, L]
}

// Stack is a transaction and its savepoints. The zero value is outside any transaction.
type Stack[T, L comparable] struct {
	levels []level[T, L]
}

// Depth is 0 outside a transaction, 1 inside one, and one more for each savepoint.
func (s *Stack[T, L]) Depth() int { return len(s.levels) }

// Note adds to the table's record in the innermost level. Outside a transaction
// nothing can be undone, so it does nothing.
func (s *Stack[T, L]) Note(table T, r Record[L]) {
	if n := len(s.levels); n > 0 {
		s.levels[n-1].records.add(table, r)
	}
}

// Begin opens a transaction. Like BEGIN, it does nothing inside one.
func (s *Stack[T, L]) Begin() {
	if len(s.levels) == 0 {
		s.levels = append(s.levels, level[T, L]{})
	}
}

// Savepoint opens a level, hiding any earlier savepoint of the same name.
func (s *Stack[T, L]) Savepoint(name string) {
	s.Begin()
	s.levels = append(s.levels, level[T, L]{savepoint: name})
}

// Release closes the savepoint and the levels inside it, and hands their records
// to the parent. It reports whether the savepoint is known.
func (s *Stack[T, L]) Release(name string) bool {
	i := s.find(name)
	if i > 0 {
		for table, r := range s.pop(i) {
			s.Note(table, r)
		}
	}
	return i > 0
}

// RollbackTo returns what was done since the savepoint, which stays open. It
// reports whether the savepoint is known.
func (s *Stack[T, L]) RollbackTo(name string) (undone Records[T, L], ok bool) {
	i := s.find(name)
	if i <= 0 {
		return nil, false
	}
	undone = s.pop(i)
	s.Savepoint(name)
	return undone, true
}

// End closes the transaction and returns what was done in it: all of it is now
// durable if it committed, and undone if it did not.
func (s *Stack[T, L]) End() Records[T, L] { return s.pop(0) }

// Pending returns what End would, and leaves the stack as it is.
func (s *Stack[T, L]) Pending() Records[T, L] { return merge(s.levels) }

// Since returns what RollbackTo would, and leaves the stack as it is. For a savepoint
// that is not known, that is everything.
func (s *Stack[T, L]) Since(savepoint string) Records[T, L] {
	return merge(s.levels[max(s.find(savepoint), 0):])
}

// Has reports whether any open level has a record of the table.
func (s *Stack[T, L]) Has(table T) bool {
	return slices.ContainsFunc(s.levels, func(l level[T, L]) bool {
		_, ok := l.records[table]
		return ok
	})
}

// find returns the index of the innermost savepoint with the name, or 0 or less.
func (s *Stack[T, L]) find(name string) int {
	i := len(s.levels) - 1
	for i > 0 && s.levels[i].savepoint != name {
		i--
	}
	return i
}

func (s *Stack[T, L]) pop(from int) Records[T, L] {
	records := merge(s.levels[from:])
	s.levels = slices.Delete(s.levels, from, len(s.levels))
	return records
}

func merge[T, L comparable](levels []level[T, L]) (all Records[T, L]) {
	for _, l := range levels {
		for table, r := range l.records {
			all.add(table, r)
		}
	}
	return all
}
