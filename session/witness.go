package session

import (
	"context"
	"crypto/rand"
	"strconv"

	"go.uber.org/atomic"
)

// A load inside a transaction writes a witness to a custom setting, the table's seat.
// Settings roll back with the transaction, so where we could not watch it, the seat
// tells whether the load still stands. A backend never frees a custom setting, which
// is why seats are numbered and reused.
type seat int

func (s seat) name() string              { return "'pgtemp.seat" + strconv.Itoa(int(s)) + "'" }
func (s seat) read() string              { return "current_setting(" + s.name() + ", true)" }
func (s seat) write(value string) string { return "set_config(" + s.name() + ", " + value + ", false)" }

type seats struct {
	last seat
	free []seat
}

func (s *seats) take() seat {
	if n := len(s.free); n > 0 {
		taken := s.free[n-1]
		s.free = s.free[:n-1]
		return taken
	}
	s.last++
	return s.last
}

func (s *seats) vacate(taken seat) {
	if taken != 0 {
		s.free = append(s.free, taken)
	}
}

var (
	// Behind a pooler, a seat may hold a witness from another process.
	witnessPrefix = rand.Text()[:12]
	lastWitness   atomic.Uint64
)

func newWitness() string { return witnessPrefix + strconv.FormatUint(lastWitness.Inc(), 36) }

// testify loses the lease unless its table's seat holds its witness.
func (s *Session) testify(l *Lease, held []byte) {
	if l.Data.witness != "" && l.Data.witness != string(held) {
		s.lose(l, CauseRollback, nil)
	}
}

// hear returns the step that checks a lease's witness.
func (s *Session) hear(l *Lease) step {
	return step{sql: "SELECT " + l.Table().Data.seat.read(), row: func(v [][]byte) { s.testify(l, v[0]) }}
}

// verify loses each lease whose load has been rolled back, or all if the server cannot say.
func (s *Session) verify(ctx context.Context, leases []*Lease) {
	var f flight
	for _, l := range leases {
		if l.Data.witness != "" && l.Live() {
			f.guard = append(f.guard, s.hear(l))
		}
	}
	if len(f.guard) == 0 {
		return
	}
	ctx, cancel := Detach(ctx)
	defer cancel()
	if err := s.fly(ctx, f); err != nil {
		for _, l := range leases {
			s.lose(l, CauseRollback, err)
		}
	}
}
