// Package events counts what happens to a connection's temp tables, keeps the latest of it,
// and reports it to a hook and a logger. It knows nothing of connections.
package events

import (
	"log/slog"
	"time"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// Kind says what happened.
type Kind uint8

// The kinds of event.
const (
	Hit             Kind = iota // a lease reused a table
	Miss                        // a lease created one
	Release                     // a lease ended
	Reset                       // a table was truncated
	Drop                        // a table was dropped
	Heal                        // dead tables were found and forgotten
	Restart                     // the connection has a new backend
	RepeatedRelease             // Release was called on a lease that had ended
	Lost                        // a lease's rows vanished
	Leak                        // a lease's owner never released it
	OldLease                    // a lease has passed the greatest age of a table
	Failure                     // maintenance failed, and will be tried again
	kinds
)

var traits = [kinds]struct {
	name  string
	level slog.Level
}{
	Hit:             {"hit", slog.LevelDebug},
	Miss:            {"miss", slog.LevelDebug},
	Release:         {"release", slog.LevelDebug},
	Reset:           {"reset", slog.LevelDebug},
	Drop:            {"drop", slog.LevelDebug},
	Heal:            {"heal", slog.LevelInfo},
	Restart:         {"restart", slog.LevelInfo},
	RepeatedRelease: {"repeated release", slog.LevelDebug},
	Lost:            {"lost", slog.LevelInfo},
	Leak:            {"leak", slog.LevelWarn},
	OldLease:        {"old lease", slog.LevelWarn},
	Failure:         {"failure", slog.LevelWarn},
}

func (k Kind) String() string { return traits[k].name }

// Event is one step in the life of a table, a lease or the connection. It holds no row values.
//
// It is an alias so that a package above can declare and document the very same type.
type Event = struct {
	Kind   Kind
	Time   time.Time
	Table  string     // empty if the event concerns no one table
	Lease  uint64     // zero if it concerns no lease
	Owner  pool.Owner // of that lease
	Detail string     // explains a loss or a failure
}

// Stats is a snapshot of two gauges, and of counters that only grow.
type Stats struct {
	Live int // tables held by a lease now
	Idle int // tables waiting for one now

	Hits             int64 // leases that reused a table
	Misses           int64 // leases that created one
	Resets           int64 // truncations
	Drops            int64 // tables dropped
	Heals            int64 // incidents in which tables were found dead
	Lost             int64 // leases whose rows vanished
	RepeatedReleases int64 // calls of Release on a lease that had ended
	Leaks            int64 // leases that their owners never released
	Restarts         int64 // moves to a new backend
	Failures         int64 // of maintenance, which is tried again later
}

// counters returns the counter of each kind of event that has one.
func (s *Stats) counters() [kinds]*int64 {
	return [kinds]*int64{
		Hit: &s.Hits, Miss: &s.Misses, Reset: &s.Resets, Drop: &s.Drops, Heal: &s.Heals, Lost: &s.Lost,
		RepeatedRelease: &s.RepeatedReleases, Leak: &s.Leaks, Restart: &s.Restarts, Failure: &s.Failures,
	}
}

// Add adds another snapshot to s.
func (s *Stats) Add(other Stats) {
	s.Live += other.Live
	s.Idle += other.Idle
	theirs := other.counters()
	for kind, counter := range s.counters() {
		if counter != nil {
			*counter += *theirs[kind]
		}
	}
}
