package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"go.uber.org/atomic"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// terms is what the session keeps with each lease.
type terms struct {
	// Fixed at the hand-out.
	exposed bool // its SQL may go around the wrapper, so its owner knows the real name
	refill  *Request

	rows atomic.Int64

	// These belong to the connection's user.
	layout      *layout
	loaded      bool
	witness     string // what the table's seat holds unless a rollback undid the load
	reportedOld bool
}

// Identifier returns the name by which SQL reaches a lease.
func Identifier(l *Lease) pgx.Identifier {
	if l.Data.exposed && l.Live() {
		return pgx.Identifier{"pg_temp", l.Table().Name()}
	}
	return pgx.Identifier{"pg_temp", l.Stamp()}
}

// SQL returns Identifier as text.
func SQL(l *Lease) string {
	if l.Data.exposed && l.Live() {
		return qualified(l.Table().Name())
	}
	return "pg_temp." + l.Stamp()
}

// Release ends a lease. It sends nothing: the next hand-out cleans the table.
func (s *Session) Release(l *Lease) {
	if !s.release(l) {
		s.emit(leaseEvent(EventRepeatedRelease, l))
	}
}

func (s *Session) release(l *Lease) bool {
	if !l.Release() {
		return false
	}
	if l.Table().Shape().Name != "" {
		s.emptyOwed.Store(true)
	}
	s.emit(leaseEvent(EventRelease, l))
	return true
}

// Abandon reports a lease that its owner can no longer release. It is reclaimed
// unless the table has a name of the user's, since SQL with that name would go on
// to read the next owner's rows.
func (s *Session) Abandon(l *Lease) {
	if l.Live() {
		s.emit(leaseEvent(EventLeak, l))
		if l.Table().Shape().Name != "" {
			return
		}
	}
	s.release(l)
}

// revive returns nil if the lease is live, or has been made so by its refill.
func (s *Session) revive(ctx context.Context, l *Lease) error {
	err := l.Err()
	req := l.Data.refill
	if err == nil || req == nil || errors.Is(err, pool.ErrReleased) || s.conn.IsClosed() || s.status() == aborted {
		return err
	}
	defer s.hold()()
	if err := s.admit(ctx, req); err != nil {
		return lossOf([]*Lease{l}, err)
	}
	h := handout{Session: s, req: req, lease: l, deferred: true}
	failure := errors.New("the refill panicked")
	defer func() {
		if l.Data.loaded = true; failure != nil {
			s.lose(l, CauseRefill, failure)
		}
	}()
	failure = s.withLayout(ctx, req, false, func(lay *layout) error { return h.load(ctx, lay) })
	if failure == nil {
		failure = req.Refill(ctx, l)
	}
	if failure == nil {
		failure = s.Analyze(ctx, l)
	}
	if failure != nil {
		return fmt.Errorf("%w: refilling the table of %s: %w", pool.ErrLost, l.Owner(), failure)
	}
	return nil
}

// Ended returns the lease's error, unless a refill may yet clear it.
func Ended(l *Lease) error {
	if err := l.Err(); l.Data.refill == nil || errors.Is(err, pool.ErrReleased) {
		return err
	}
	return nil
}
