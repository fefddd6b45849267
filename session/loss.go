package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/heal"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// observe learns what it can from an error, without I/O, and returns it with what
// the user should know added. Every error from the connection passes through here.
// If the connection died, the error speaks of the first of the leases in use.
func (s *Session) observe(ctx context.Context, err error, using ...*Lease) error {
	if err == nil || errors.Is(err, pool.ErrLost) {
		return err
	}
	if ended := ctx.Err(); ended != nil && !errors.Is(err, ended) &&
		(serverError(err).Code == pgerrcode.QueryCanceled || s.conn.IsClosed()) {
		err = fmt.Errorf("%w: %w", ended, err)
	}
	if s.conn.IsClosed() {
		s.bury(CauseDead, err)
		return lossOf(using, err)
	}

	var dead []*table
	if death := heal.Parse(err, func(name string) bool { return s.pool.Table(name) != nil }); death.All {
		dead = s.pool.Tables()
	} else if death.Name != "" {
		dead = []*table{s.pool.Table(death.Name)}
		using = slices.DeleteFunc(slices.Clone(using), func(l *Lease) bool { return l.Table() != dead[0] })
	}
	for _, t := range dead {
		s.markers.Mark(t.Name())
		if l := t.Lease(); l != nil {
			s.lose(l, CauseDrop, err)
			using = append(using, l)
		}
	}
	if len(dead) == 0 {
		return err
	}
	return lossOf(using, err)
}

// lossOf returns err wrapped in the loss of the first lost lease, if there is one.
func lossOf(leases []*Lease, err error) error {
	for _, l := range leases {
		if lost := (*LostError)(nil); errors.As(l.Err(), &lost) {
			wrapped := *lost
			wrapped.Err = err
			return &wrapped
		}
	}
	return err
}

// lose ends a lease whose rows are gone. One still being handed out has none yet.
func (s *Session) lose(l *Lease, cause Cause, err error) {
	if !l.Data.loaded || !l.Live() {
		return
	}
	event := leaseEvent(EventLost, l)
	lost := &LostError{
		Table: event.Table, Owner: event.Owner.Name(), Site: event.Owner.Site(), Cause: cause, Err: err,
		InTransaction: s.status() != idle || s.levels.Depth() > 0 || cause == CauseRollback || cause == CauseTxEnd,
		History:       s.journal.about(event.Table),
	}
	if !l.Lose(lost) {
		return
	}
	if !l.Data.exposed {
		l.Vacate()
	}
	event.Detail = lost.summary()
	s.emit(event)
}

// bury writes off every table, because the backend is gone.
func (s *Session) bury(cause Cause, err error) {
	for _, l := range s.pool.Leases() {
		s.lose(l, cause, err)
	}
	for _, t := range s.pool.Tables() {
		s.forget(t)
	}
	s.levels.End()
	s.markers.Reset()
}

// forget takes a table out of the pool.
func (s *Session) forget(t *table) {
	if t.Remove() {
		s.markers.Clear(t.Name())
		s.seats.vacate(t.Data.seat)
	}
}
