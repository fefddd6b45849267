package pgtemp

import (
	"time"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Stats is a snapshot of a connection or a Group: two gauges, and counters that only grow.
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

// LeaseInfo describes a live lease.
type LeaseInfo struct {
	Table string
	Owner string
	Site  string // file and line of the call that took it
	Age   time.Duration
	Rows  int64 // loaded and appended through pgtemp; the owner's own SQL is not counted
}

// Event is one step in the life of a table, a lease or the connection. It holds no row values.
type Event = struct {
	Kind   EventKind
	Time   time.Time
	Table  string     // empty if the event concerns no one table
	Lease  uint64     // zero if it concerns no lease
	Owner  pool.Owner // of that lease; see its methods Name and Site
	Detail string     // explains a loss or a failure
}

// EventKind says what happened.
type EventKind = events.Kind

// The kinds of event.
const (
	EventHit             = events.Hit             // a lease reused a table
	EventMiss            = events.Miss            // a lease created one
	EventRelease         = events.Release         // a lease ended
	EventReset           = events.Reset           // a table was truncated
	EventDrop            = events.Drop            // a table was dropped
	EventHeal            = events.Heal            // dead tables were found and forgotten
	EventRestart         = events.Restart         // the connection has a new backend
	EventRepeatedRelease = events.RepeatedRelease // Release was called on a lease that had ended
	EventLost            = events.Lost            // a lease's rows vanished
	EventLeak            = events.Leak            // a lease's owner never released it
	EventOldLease        = events.OldLease        // a lease has passed MaxTableAge
	EventFailure         = events.Failure         // maintenance failed, and will be tried again
)
