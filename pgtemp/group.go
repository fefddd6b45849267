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

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Group gives the connections of a pool their options, and adds up their figures.
// A pool works without one. It is safe for concurrent use.
type Group struct {
	opts []ConnOption

	mu      sync.Mutex // guards the rest
	members []member
	past    events.Stats // of connections that have closed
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
	// The first use is now, so that a bad option fails early.
	if err := s.Do(ctx, func(*pgx.Conn) error { return nil }); err != nil {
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
			g.past.Add(last)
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
		sum.Add(m.s.Stats())
	}
	return Stats(sum)
}

// Leases lists the live leases of every connection, oldest first.
func (g *Group) Leases() (leases []LeaseInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.prune()
	now := time.Now()
	for _, m := range g.members {
		leases = append(leases, leasesOf(m.s, now)...)
	}
	slices.SortStableFunc(leases, func(a, b LeaseInfo) int { return cmp.Compare(b.Age, a.Age) })
	return leases
}
