package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"go.uber.org/atomic"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// Request asks for a lease.
type Request struct {
	// Rows are what the table will hold. Their columns are its columns.
	Rows rowset.Source
	// Key and Indexes give the columns of its primary key and of each further index.
	Key     []string
	Indexes [][]string
	// Name, unless it is empty, replaces t_N. Such a table is made for the lease and dropped
	// after it: when its scope closes, or else before the session's next statement.
	Name  string
	Owner pool.Owner
	// Refill, if set, fills the lease again after it was lost. It gets an empty table.
	Refill func(context.Context, *Lease) error
	// Scope, if set, ends the lease and empties its table.
	Scope *Scope
}

// Lease is one owner's hold on a table. Append and Analyze use the connection.
// The other methods are safe from any goroutine.
type Lease struct {
	// These are fixed at the hand-out.
	session *Session
	hold    *pool.Lease[tableState, *Lease]
	request Request
	exposed bool // its SQL may go around the session, so its owner knows the real name

	rows atomic.Int64

	// These belong to the goroutine that uses the connection.
	layout      *relation.Layout
	loaded      bool
	pending     bool   // its load is waiting for the next statement
	loadToken   string // what the table's token setting holds, unless a rollback undid the load
	reportedOld bool
}

// Lease hands out a table that holds exactly the request's rows.
func (s *Session) Lease(ctx context.Context, req Request) (*Lease, error) {
	return s.lease(ctx, req, func(h *handout) error { return h.loadRows(ctx, req.Rows) })
}

// lease hands out a table that load fills.
func (s *Session) lease(ctx context.Context, req Request, load func(*handout) error) (*Lease, error) {
	if err := s.enterLeavingLoads(ctx); err != nil {
		return nil, err
	}
	resume := s.restarts.suspend()
	defer resume()
	l := &Lease{session: s, request: req, exposed: req.Scope != nil && req.Scope.exposed}
	if req.Refill == nil {
		l.request.Rows = nil // the lease must not keep them in memory
	} else if err := l.keepColumns(); err != nil {
		return nil, err
	}
	if err := s.loader.handOut(ctx, l, load); err != nil {
		return nil, s.registry.observe(ctx, err)
	}
	return l, nil
}

// keepColumns replaces the request's rows with none of the same columns, for a refill to start from.
func (l *Lease) keepColumns() error {
	columns, err := l.request.Rows.Columns()
	l.request.Rows = rowset.Empty(columns)
	return err
}

func (l *Lease) table() *table { return l.hold.Table() }
func (l *Lease) isLive() bool  { return l.hold.Live() }

// Err is nil while the lease is live. After that it matches pool.ErrReleased, pool.ErrLost or both.
func (l *Lease) Err() error { return l.hold.Err() }

// Ended is Err, but is nil for a loss that a refill may yet make good.
func (l *Lease) Ended() error {
	err := l.Err()
	if l.request.Refill != nil && !errors.Is(err, pool.ErrReleased) {
		return nil
	}
	return err
}

// TableName returns the table's real name, without quotes or a schema.
func (l *Lease) TableName() string { return l.table().Name() }

// Columns returns the names of the table's columns.
func (l *Lease) Columns() []string { return columnNames(l.table()) }

// SQL returns the name to write in statements. It is the lease name, pg_temp.t_N_l17, which
// the session replaces while the lease is live. In an exposed scope it is the real name.
func (l *Lease) SQL() string {
	if l.exposed && l.isLive() {
		return qualified(l.TableName())
	}
	return "pg_temp." + l.hold.Name()
}

// Identifier is SQL in the form that CopyFrom takes.
func (l *Lease) Identifier() pgx.Identifier {
	if l.exposed && l.isLive() {
		return pgx.Identifier{"pg_temp", l.TableName()}
	}
	return pgx.Identifier{"pg_temp", l.hold.Name()}
}

// Release ends the lease. It sends nothing: the next hand-out cleans the table.
// Calling it again, however late, only counts an event.
func (l *Lease) Release() {
	registry := l.session.registry
	if !registry.release(l) {
		registry.emitFor(events.RepeatedRelease, l, "")
	}
}

// Abandon reports a lease that its owner can no longer release. It is reclaimed unless the
// table has a name of the user's, since SQL with that name may still be in use.
func (l *Lease) Abandon() {
	registry := l.session.registry
	if l.isLive() {
		registry.emitFor(events.Leak, l, "")
		if isNamed(l.table()) {
			return
		}
	}
	registry.release(l)
}

// Append adds rows, all or none. They are matched to the table's columns by name.
func (l *Lease) Append(ctx context.Context, rows rowset.Source) error {
	return l.use(ctx, func() error { return l.session.loader.append(ctx, l, rows) })
}

// Analyze renews the planner's statistics.
func (l *Lease) Analyze(ctx context.Context) error {
	return l.use(ctx, func() error { return l.session.loader.analyze(ctx, l) })
}

// use runs work of our own on a lease that its owner holds.
func (l *Lease) use(ctx context.Context, work func() error) error {
	s := l.session
	if err := s.enterLeavingLoads(ctx); err != nil {
		return lossOf([]*Lease{l}, err)
	}
	resume := s.restarts.suspend()
	defer resume()
	if s.tracker.mayMissRollback() {
		s.tracker.checkTokens(ctx, l)
	}
	if err := s.refill(ctx, l); err != nil {
		return err
	}
	return s.registry.observe(ctx, work(), l)
}

// refill returns nil if the lease is live, or has been made so by its request's Refill.
func (s *Session) refill(ctx context.Context, l *Lease) error {
	err := l.Err()
	if err == nil || l.Ended() != nil || s.backend.closed() || s.backend.status() == pipeline.Aborted {
		return err
	}
	resume := s.restarts.suspend()
	defer resume()
	if err := s.enter(ctx); err != nil {
		return lossOf([]*Lease{l}, err)
	}
	if err := s.loader.admit(ctx, l); err != nil {
		return lossOf([]*Lease{l}, err)
	}

	failure := errors.New("the refill panicked")
	defer func() {
		l.loaded = true
		if failure != nil {
			s.registry.lose(l, CauseRefill, failure)
		}
	}()
	failure = s.loadAgain(ctx, l)
	if failure != nil {
		return fmt.Errorf("%w: refilling the table of %s: %w", pool.ErrLost, l.hold.Owner(), failure)
	}
	return nil
}

func (s *Session) loadAgain(ctx context.Context, l *Lease) error {
	h := &handout{loader: s.loader, lease: l}
	if err := h.loadRows(ctx, l.request.Rows); err != nil {
		return err
	}
	if err := l.request.Refill(ctx, l); err != nil {
		return err
	}
	return l.Analyze(ctx)
}
