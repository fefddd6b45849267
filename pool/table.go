package pool

import "time"

// State is where a table stands in its life:
//
//	Idle ⇄ Leased → RetireOnRelease
//	  ↓                   ↓
//	Retired ←─────────────┘
//
// Remove leads from any state to Removed.
type State uint8

const (
	// Idle tables wait for the next lease of their shape.
	Idle State = iota
	// Leased tables have an owner.
	Leased
	// RetireOnRelease tables have an owner, and are retired when that lease ends.
	RetireOnRelease
	// Retired tables are never handed out again and wait to be dropped.
	Retired
	// Removed tables are no longer in the pool.
	Removed
)

// Table is a name bound to a shape. The pool does not know whether the table
// exists on the server; the caller keeps such facts in Data.
type Table[T, L any] struct {
	// Data belongs to the caller. The pool neither reads nor locks it.
	Data T

	name   string
	stem   string // the t_N that lease names start with; differs from name if the shape names the table
	slot   int
	shape  *Shape
	bucket *bucket[T, L]
	pool   *Pool[T, L]

	// Guarded by pool.mu.
	state       State
	lease       *Lease[T, L]  // set while Leased or RetireOnRelease
	used        time.Duration // when its last lease began, from epoch
	idleOrder   uint64
	nameRetired bool // the name must never be used again
}

// Name returns the table's real name, unquoted and without a schema.
func (t *Table[T, L]) Name() string { return t.name }

// Shape returns the shape the name is bound to.
func (t *Table[T, L]) Shape() *Shape { return t.shape }

// State returns the table's current state.
func (t *Table[T, L]) State() State {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	return t.state
}

// Lease returns the lease that holds the table, or nil.
func (t *Table[T, L]) Lease() *Lease[T, L] {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	return t.lease
}

// Retire keeps the table from further owners, and its name from further tables,
// since a view or a prepared statement may still refer to it. A current lease
// stays valid.
func (t *Table[T, L]) Retire() {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	t.nameRetired = true
	if t.shape.Name == "" {
		p.firstSlot = max(p.firstSlot, t.slot+1)
	}
	switch t.state {
	case Idle:
		p.move(t, Retired)
	case Leased:
		p.move(t, RetireOnRelease)
	case RetireOnRelease, Retired, Removed:
	}
}

// Remove takes the table out of the pool, and reports whether this call did so.
// A lease that still holds it is lost.
func (t *Table[T, L]) Remove() bool {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.state == Removed {
		return false
	}
	if t.lease != nil {
		t.lease.lose(errRemoved)
		t.lease = nil
	}
	p.move(t, Removed)
	delete(p.tables, t.name)

	b := t.bucket
	b.tables--
	if b.tables == 0 {
		delete(p.buckets, b.fingerprint)
	} else if !t.nameRetired {
		b.freeSlots = append(b.freeSlots, t.slot)
	}
	return true
}
