// Package pool keeps the books of one connection's temp tables: which names exist
// for which shape, and who holds them. It does no I/O.
//
// A name is t_ followed by the fingerprint of a [Shape] and a slot number, so it
// never stands for two shapes. [Pool.Acquire] gives a [Lease] on an idle [Table] or
// on a new name; the caller creates, empties and drops the real tables.
//
// Every method is safe for concurrent use. The type parameters T and L are what
// the caller wants to keep with each table and each lease.
package pool

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"
)

var (
	// ErrTooManyLeases is returned past Limits.MaxLeases.
	ErrTooManyLeases = errors.New("pgtemp: too many live leases")
	// ErrNameTaken is returned when a table cannot have the name its shape asks for.
	ErrNameTaken = errors.New("pgtemp: table name is taken")
)

// epoch lets times be offsets, which take one reading of the clock where time.Now takes two.
var epoch = time.Now()

// Limits bounds a pool.
type Limits struct {
	// For each of these, zero allows none: no lease, no idle table, no wait.
	MaxLeases   int
	MaxIdle     int
	IdleTimeout time.Duration
	// MaxIdleLocks limits the sum of the idle tables' Shape.Locks. Zero sets no limit.
	MaxIdleLocks int
}

// Pool is the registry of one connection's tables.
type Pool[T, L any] struct {
	surplus atomic.Bool // mirrors count, for a check that takes no lock

	mu        sync.Mutex // guards the rest, and the state of every table and lease
	limits    Limits
	buckets   map[uint64]*bucket[T, L]
	tables    map[string]*Table[T, L]
	leases    map[uint64]*Lease[T, L] // not yet released, whether live or lost
	count     [Removed + 1]int
	idleLocks int
	firstSlot int // above every retired slot, so no new bucket repeats a retired name
	ended     [256]endedLease
	endings   int
	returns   uint64
}

// bucket holds the tables of one shape.
type bucket[T, L any] struct {
	fingerprint uint64
	idle        []*Table[T, L] // the most recently used is last
	tables      int
	nextSlot    int
	freeSlots   []int
}

// New returns an empty pool.
func New[T, L any](limits Limits) *Pool[T, L] {
	return &Pool[T, L]{
		limits:  limits,
		buckets: make(map[uint64]*bucket[T, L]),
		tables:  make(map[string]*Table[T, L]),
		leases:  make(map[uint64]*Lease[T, L]),
	}
}

// SetLimits changes the limits. Live leases above a lower limit stay valid.
func (p *Pool[T, L]) SetLimits(limits Limits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limits = limits
	p.noteSurplus()
}

// Acquire leases the most recently used idle table of the shape, or a new name.
func (p *Pool[T, L]) Acquire(shape *Shape, owner Owner, data L) (*Lease[T, L], error) {
	l := &Lease[T, L]{Data: data, id: lastLeaseID.Inc(), owner: owner, taken: time.Since(epoch), pool: p}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.assign(l, shape); err != nil {
		return nil, err
	}
	l.stem = l.table.stem
	p.leases[l.id] = l
	return l, nil
}

func (p *Pool[T, L]) assign(l *Lease[T, L], shape *Shape) error {
	if held := p.count[Leased] + p.count[RetireOnRelease]; held >= p.limits.MaxLeases {
		return fmt.Errorf("%w: this connection has %d; release some or raise the limit", ErrTooManyLeases, held)
	}
	var t *Table[T, L]
	if b := p.buckets[shape.Fingerprint()]; b != nil && len(b.idle) > 0 {
		t = b.idle[len(b.idle)-1]
	} else {
		var err error
		t, err = p.add(shape)
		if err != nil {
			return err
		}
	}
	p.move(t, Leased)
	t.lease = l
	t.used = l.taken
	l.table = t
	return nil
}

// Add registers one more idle table of the shape.
func (p *Pool[T, L]) Add(shape *Shape) (*Table[T, L], error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.add(shape)
}

func (p *Pool[T, L]) add(shape *Shape) (*Table[T, L], error) {
	if t := p.tables[shape.Name]; t != nil {
		if t.lease != nil {
			return nil, fmt.Errorf("%w: %q is leased to %s", ErrNameTaken, t.name, t.lease.owner)
		}
		return nil, fmt.Errorf("%w: the earlier table %q has yet to be dropped", ErrNameTaken, t.name)
	}
	fingerprint := shape.Fingerprint()
	b := p.buckets[fingerprint]
	if b == nil {
		b = &bucket[T, L]{fingerprint: fingerprint, nextSlot: p.firstSlot}
		p.buckets[fingerprint] = b
	}
	t := &Table[T, L]{shape: shape, bucket: b, pool: p, state: Removed, slot: b.nextSlot, used: time.Since(epoch)}
	if n := len(b.freeSlots); n > 0 {
		t.slot = b.freeSlots[n-1]
		b.freeSlots = b.freeSlots[:n-1]
	} else {
		b.nextSlot++
	}
	t.stem = tableName(fingerprint, t.slot)
	t.name = cmp.Or(shape.Name, t.stem)
	b.tables++
	p.tables[t.name] = t
	p.move(t, Idle)
	return t, nil
}

// move is the only place where a table changes state.
func (p *Pool[T, L]) move(t *Table[T, L], to State) {
	b := t.bucket
	if t.state == Idle {
		i := len(b.idle) - 1
		for b.idle[i] != t {
			i--
		}
		b.idle = slices.Delete(b.idle, i, i+1)
		p.idleLocks -= t.shape.Locks
	}
	if to == Idle {
		b.idle = append(b.idle, t)
		p.idleLocks += t.shape.Locks
		p.returns++
		t.idleOrder = p.returns
	}
	p.count[t.state]--
	p.count[to]++
	t.state = to
	p.noteSurplus()
}

func (p *Pool[T, L]) noteSurplus() {
	surplus := p.count[Retired] > 0 || p.tooManyIdle()
	if surplus != p.surplus.Load() {
		p.surplus.Store(surplus)
	}
}

func (p *Pool[T, L]) tooManyIdle() bool {
	return p.count[Idle] > p.limits.MaxIdle || p.limits.MaxIdleLocks > 0 && p.idleLocks > p.limits.MaxIdleLocks
}

// HasSurplus reports whether a table is retired or too many are idle. It takes no lock.
func (p *Pool[T, L]) HasSurplus() bool { return p.surplus.Load() }

// Evict retires the idle tables whose last lease began IdleTimeout ago, and the least recently used of
// those past the limits. It returns the latest time at which to call it again.
func (p *Pool[T, L]) Evict(now time.Time) (next time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.inState(Idle)
	slices.SortFunc(idle, func(a, b *Table[T, L]) int { return cmp.Compare(a.idleOrder, b.idleOrder) })
	next = now.Add(p.limits.IdleTimeout)
	for _, t := range idle {
		expiry := epoch.Add(t.used).Add(p.limits.IdleTimeout)
		if p.tooManyIdle() || !expiry.After(now) {
			p.move(t, Retired)
		} else if expiry.Before(next) {
			next = expiry
		}
	}
	return next
}

// EvictAll retires every idle table.
func (p *Pool[T, L]) EvictAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.buckets {
		for len(b.idle) > 0 {
			p.move(b.idle[len(b.idle)-1], Retired)
		}
	}
}

// Table returns the table with the given name, or nil.
func (p *Pool[T, L]) Table(name string) *Table[T, L] {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tables[name]
}

// Tables returns the tables in the given states, or all of them, in no order.
func (p *Pool[T, L]) Tables(states ...State) []*Table[T, L] {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inState(states...)
}

func (p *Pool[T, L]) inState(states ...State) []*Table[T, L] {
	var tables []*Table[T, L]
	for _, t := range p.tables {
		if len(states) == 0 || slices.Contains(states, t.state) {
			tables = append(tables, t)
		}
	}
	return tables
}

// Count returns how many tables are held by a lease and how many are idle.
func (p *Pool[T, L]) Count() (held, idle int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.count[Leased] + p.count[RetireOnRelease], p.count[Idle]
}

// Lease finds the unreleased lease, live or lost, with the given ID. For any other
// ID the error matches ErrReleased, and names the owner if the release was recent.
func (p *Pool[T, L]) Lease(id uint64) (*Lease[T, L], error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.leases[id]; l != nil {
		return l, nil
	}
	for _, e := range &p.ended {
		if e.id == id && id != 0 {
			return nil, e.err()
		}
	}
	return nil, fmt.Errorf("%w: lease %d is not on this connection, or ended long ago; send its SQL through the transaction or connection that took it", ErrReleased, id)
}

// Leases returns the unreleased leases, live or lost, oldest first.
func (p *Pool[T, L]) Leases() []*Lease[T, L] {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Values(p.leases), func(a, b *Lease[T, L]) int { return cmp.Compare(a.id, b.id) })
}
