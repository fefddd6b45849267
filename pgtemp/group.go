package pgtemp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/session"
)

type (
	// Stats is a snapshot of a connection or a Group. Live and Idle count tables now. Hits,
	// Misses, Resets, Drops, Heals, Lost, RepeatedReleases, Leaks, Restarts and Failures
	// count events, and only grow.
	Stats = session.Stats
	// LeaseInfo gives a live lease's Table, Owner, call Site, Age and Rows.
	LeaseInfo = session.LeaseInfo
	// Event gives the Kind and Time of something that happened and, where they apply, its
	// Table, Lease, Owner and a Detail. It never holds row values.
	Event = session.Event
	// EventKind says what happened.
	EventKind = session.EventKind
)

// The kinds of event.
const (
	EventHit             = session.EventHit             // a lease reused a table
	EventMiss            = session.EventMiss            // a lease created one
	EventRelease         = session.EventRelease         // a lease ended
	EventReset           = session.EventReset           // a table was truncated
	EventDrop            = session.EventDrop            // a table was dropped
	EventHeal            = session.EventHeal            // dead tables were found and forgotten
	EventRestart         = session.EventRestart         // the connection has a new backend
	EventRepeatedRelease = session.EventRepeatedRelease // Release was called on a lease that had ended
	EventLost            = session.EventLost            // a lease's rows vanished
	EventLeak            = session.EventLeak            // a lease's owner never released it
	EventOldLease        = session.EventOldLease        // a lease has passed MaxTableAge
	EventFailure         = session.EventFailure         // housekeeping failed, and will be tried again
)

// Group gives the connections of a pool their options, and adds up their figures.
// A pool works without one. It is safe for concurrent use.
type Group struct {
	opts []ConnOption

	mu      sync.Mutex // guards the rest
	members []member
	past    Stats // of connections that have closed
}

type member struct {
	s      *session.Session
	closed <-chan struct{}
}

// NewGroup returns a group whose connections will have the options.
func NewGroup(opts ...ConnOption) *Group { return &Group{opts: opts} }

// Configure makes every connection of a pool join the group, before its own AfterConnect runs.
func (g *Group) Configure(config *pgxpool.Config) {
	next := config.AfterConnect
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if err := g.AfterConnect(ctx, conn); err != nil {
			return err
		}
		if next == nil {
			return nil
		}
		return next(ctx, conn)
	}
}

// AfterConnect adds a connection to the group. It has the form that stdlib.OptionAfterConnect takes.
func (g *Group) AfterConnect(ctx context.Context, conn *pgx.Conn) error {
	s := sessionWith(conn, g.opts)
	config := s.Config()
	if config.AfterConnect != nil || config.RestartAge > 0 || config.RestartLeases > 0 {
		return errors.New("pgtemp: AfterConnect and RestartAfter are for Connect; a pool has its own AfterConnect and MaxConnLifetime")
	}
	if err := s.Ready(ctx); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.prune()
	g.members = append(g.members, member{s, conn.PgConn().CleanupDone()})
	return nil
}

// prune moves the figures of closed connections into past.
func (g *Group) prune() {
	g.members = slices.DeleteFunc(g.members, func(m member) bool {
		select {
		case <-m.closed:
			last := m.s.Stats()
			last.Live = 0
			last.Idle = 0
			g.past = session.Sum(g.past, last)
			return true
		default:
			return false
		}
	})
}

// Stats returns the sum over every connection that has been in the group.
func (g *Group) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.prune()
	sum := g.past
	for _, m := range g.members {
		sum = session.Sum(sum, m.s.Stats())
	}
	return sum
}

// Leases lists the live leases of every connection, oldest first.
func (g *Group) Leases() (leases []LeaseInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.prune()
	now := time.Now()
	for _, m := range g.members {
		leases = append(leases, m.s.Leases(now)...)
	}
	slices.SortStableFunc(leases, func(a, b LeaseInfo) int { return cmp.Compare(b.Age, a.Age) })
	return leases
}
