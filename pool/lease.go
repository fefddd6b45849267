package pool

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"time"

	"go.uber.org/atomic"
)

var (
	// ErrReleased matches the error of a lease that was given back.
	ErrReleased = errors.New("pgtemp: lease released")
	// ErrLost matches the error of a lease whose rows are gone.
	ErrLost = errors.New("pgtemp: lease lost")

	errRemoved = errors.New("its table left the pool")
)

// lastLeaseID is shared by all pools, so that a lease name sent over the wrong
// connection cannot match a lease there.
var lastLeaseID atomic.Uint64

// Owner says who took a lease.
type Owner struct {
	Label string  // chosen by the user; may be empty
	PC    uintptr // the call site, from runtime.Callers
}

// Name returns the label or, without one, the calling function.
func (o Owner) Name() string {
	if o.Label != "" {
		return o.Label
	}
	return o.frame().Function
}

// Site returns the file and line of the call.
func (o Owner) Site() string {
	f := o.frame()
	return f.File + ":" + strconv.Itoa(f.Line)
}

func (o Owner) String() string { return fmt.Sprintf("%s (%s)", o.Name(), o.Site()) }

func (o Owner) frame() runtime.Frame {
	f, _ := runtime.CallersFrames([]uintptr{o.PC}).Next()
	return f
}

// Lease is one owner's hold on a table. Each hand-out makes a new Lease, which
// is why a late Release cannot touch a later owner.
type Lease[T, L any] struct {
	// Data belongs to the caller. The pool neither reads nor locks it.
	Data L

	id    uint64
	owner Owner
	taken time.Duration // from epoch
	stem  string
	pool  *Pool[T, L]

	// Guarded by pool.mu.
	table    *Table[T, L]
	loss     error
	released bool
}

// ID returns a number that no other lease in the process has.
func (l *Lease[T, L]) ID() uint64 { return l.id }

// Owner returns who took the lease.
func (l *Lease[T, L]) Owner() Owner { return l.owner }

// Taken returns when the lease began.
func (l *Lease[T, L]) Taken() time.Time { return epoch.Add(l.taken) }

// Name returns the lease name: an identifier, t_N_l17, that stands for this lease alone.
func (l *Lease[T, L]) Name() string { return l.stem + "_l" + strconv.FormatUint(l.id, 10) }

// Table returns the table that the lease holds, or held last.
func (l *Lease[T, L]) Table() *Table[T, L] {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.table
}

// Live reports whether the lease is neither released nor lost.
func (l *Lease[T, L]) Live() bool {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.live()
}

func (l *Lease[T, L]) live() bool { return !l.released && l.loss == nil }

// Err is nil for a live lease, and otherwise matches ErrReleased, ErrLost or both.
func (l *Lease[T, L]) Err() error {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if !l.released {
		return l.loss
	}
	return l.summary().err()
}

// Release ends the lease, and reports whether this call did so.
func (l *Lease[T, L]) Release() bool {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.released {
		return false
	}
	l.released = true
	l.vacate()
	delete(p.leases, l.id)
	p.ended[p.endings%len(p.ended)] = l.summary()
	p.endings++
	return true
}

// Lose records that the lease's rows are gone, and reports whether it was live.
// The lease keeps its table from other owners until Vacate or Release.
func (l *Lease[T, L]) Lose(cause error) bool {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.lose(cause)
}

func (l *Lease[T, L]) lose(cause error) bool {
	if !l.live() {
		return false
	}
	if !errors.Is(cause, ErrLost) {
		cause = fmt.Errorf("%w: table %s, owner %s: %w", ErrLost, l.table.name, l.owner, cause)
	}
	l.loss = cause
	return true
}

// Vacate frees the table of a lost lease for other owners. That is safe when the
// lease's owner knows the table only by the lease name.
func (l *Lease[T, L]) Vacate() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if !l.live() {
		l.vacate()
	}
}

func (l *Lease[T, L]) vacate() {
	t := l.table
	if t.lease != l {
		return
	}
	t.lease = nil
	if t.state == RetireOnRelease {
		l.pool.move(t, Retired)
	} else {
		l.pool.move(t, Idle)
	}
}

// Renew makes an unreleased lease live on a table of the given shape, in place of
// the one it holds or has lost. Its ID and name stay the same.
func (l *Lease[T, L]) Renew(shape *Shape) error {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if l.released {
		return l.summary().err()
	}
	l.vacate()
	if err := l.pool.assign(l, shape); err != nil {
		l.lose(err)
		return err
	}
	l.loss = nil
	return nil
}

// endedLease is what the pool remembers of a released lease.
type endedLease struct {
	id    uint64
	table string
	owner Owner
	loss  error
}

func (l *Lease[T, L]) summary() endedLease { return endedLease{l.id, l.table.name, l.owner, l.loss} }

func (e endedLease) err() error {
	if e.loss != nil {
		return fmt.Errorf("%w; before that, %w", ErrReleased, e.loss)
	}
	return fmt.Errorf("%w: table %s, owner %s; take a new lease", ErrReleased, e.table, e.owner)
}
