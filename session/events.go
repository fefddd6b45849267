package session

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// EventKind says what happened.
type EventKind uint8

// The kinds of event. Package pgtemp documents each of them.
const (
	EventHit EventKind = iota
	EventMiss
	EventRelease
	EventReset
	EventDrop
	EventHeal
	EventRestart
	EventRepeatedRelease
	EventLost
	EventLeak
	EventOldLease
	EventFailure
	eventKinds
)

var eventTraits = [eventKinds]struct {
	name  string
	level slog.Level
}{
	EventHit:             {"hit", slog.LevelDebug},
	EventMiss:            {"miss", slog.LevelDebug},
	EventRelease:         {"release", slog.LevelDebug},
	EventReset:           {"reset", slog.LevelDebug},
	EventDrop:            {"drop", slog.LevelDebug},
	EventHeal:            {"heal", slog.LevelInfo},
	EventRestart:         {"restart", slog.LevelInfo},
	EventRepeatedRelease: {"repeated release", slog.LevelDebug},
	EventLost:            {"lost", slog.LevelInfo},
	EventLeak:            {"leak", slog.LevelWarn},
	EventOldLease:        {"old lease", slog.LevelWarn},
	EventFailure:         {"failure", slog.LevelWarn},
}

func (k EventKind) String() string { return eventTraits[k].name }

// Event is one step in the life of a table, a lease or the connection. It holds no row values.
type Event struct {
	Kind  EventKind
	Time  time.Time
	Table string     // empty if the event concerns no one table
	Lease uint64     // zero if it concerns no lease
	Owner pool.Owner // of that lease; its Name and Site are looked up only when called
	// Detail explains a loss or a failure.
	Detail string
}

// Stats is a snapshot of counters, which only grow, and of two gauges.
type Stats struct {
	Live int // tables held by a lease now
	Idle int // tables waiting for one now

	Hits             int64 // leases that reused a table
	Misses           int64 // leases that created one
	Resets           int64 // truncations
	Drops            int64 // tables dropped
	Heals            int64 // incidents in which tables were found dead
	Lost             int64 // leases whose rows vanished
	RepeatedReleases int64
	Leaks            int64 // leases that their owners never released
	Restarts         int64
	Failures         int64 // of housekeeping, which is tried again later
}

// Sum adds two snapshots.
func Sum(a, b Stats) Stats {
	return Stats{
		a.Live + b.Live, a.Idle + b.Idle, a.Hits + b.Hits, a.Misses + b.Misses, a.Resets + b.Resets,
		a.Drops + b.Drops, a.Heals + b.Heals, a.Lost + b.Lost, a.RepeatedReleases + b.RepeatedReleases,
		a.Leaks + b.Leaks, a.Restarts + b.Restarts, a.Failures + b.Failures,
	}
}

// LeaseInfo describes a live lease.
type LeaseInfo struct {
	Table string
	Owner string
	Site  string // file and line of the call that took it
	Age   time.Duration
	Rows  int64 // loaded and appended through pgtemp; the owner's own SQL is not counted
}

// journal counts events and keeps the latest.
type journal struct {
	mu     sync.Mutex
	counts [eventKinds]int64
	latest [64]Event
	total  int
}

func (j *journal) add(e *Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts[e.Kind]++
	j.latest[j.total%len(j.latest)] = *e
	j.total++
}

// historyLength is how many events go with a loss.
const historyLength = 8

// about returns the latest events of a table and of the whole connection, oldest first.
func (j *journal) about(table string) (events []Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := j.total - 1; i >= max(j.total-len(j.latest), 0) && len(events) < historyLength; i-- {
		if e := j.latest[i%len(j.latest)]; e.Table == table || e.Table == "" {
			events = append(events, e)
		}
	}
	slices.Reverse(events)
	return events
}

func leaseEvent(kind EventKind, l *Lease) Event {
	return Event{Kind: kind, Table: l.Table().Name(), Lease: l.ID(), Owner: l.Owner()}
}

func (s *Session) emit(e Event) {
	e.Time = time.Now()
	s.journal.add(&e)
	config := s.config.Load()
	if config.OnEvent != nil {
		config.OnEvent(e)
	}
	ctx, level := context.Background(), eventTraits[e.Kind].level
	if config.Logger == nil || !config.Logger.Enabled(ctx, level) {
		return
	}
	var attrs []slog.Attr
	if e.Table != "" {
		attrs = append(attrs, slog.String("table", e.Table))
	}
	if e.Lease != 0 {
		attrs = append(attrs, slog.Uint64("lease", e.Lease), slog.String("owner", e.Owner.Name()), slog.String("site", e.Owner.Site()))
	}
	if e.Detail != "" {
		attrs = append(attrs, slog.String("detail", e.Detail))
	}
	config.Logger.LogAttrs(ctx, level, "pgtemp: "+e.Kind.String(), attrs...)
}

// Stats returns a snapshot.
func (s *Session) Stats() Stats {
	live, idle := s.pool.Count()
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	n := &s.journal.counts
	return Stats{
		live, idle, n[EventHit], n[EventMiss], n[EventReset], n[EventDrop], n[EventHeal], n[EventLost],
		n[EventRepeatedRelease], n[EventLeak], n[EventRestart], n[EventFailure],
	}
}

// Leases lists the live leases, oldest first, with their ages at one moment so that they compare.
func (s *Session) Leases(now time.Time) (leases []LeaseInfo) {
	for _, l := range s.pool.Leases() {
		if l.Live() {
			owner, age := l.Owner(), max(now.Sub(l.Taken()), 0)
			leases = append(leases, LeaseInfo{l.Table().Name(), owner.Name(), owner.Site(), age, l.Data.rows.Load()})
		}
	}
	return leases
}
