package events

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Log takes one connection's events. The zero value is ready, and safe for concurrent use.
type Log struct {
	mu      sync.Mutex // guards the rest
	hook    func(Event)
	logger  *slog.Logger
	counted Stats
	latest  [64]Event
	total   int
}

// ReportTo sets where events go from now on. Either may be nil.
func (l *Log) ReportTo(hook func(Event), logger *slog.Logger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hook = hook
	l.logger = logger
}

// Emit gives an event its time, counts it and reports it.
func (l *Log) Emit(e Event) {
	e.Time = time.Now()
	hook, logger := l.record(&e)
	if hook != nil {
		hook(e)
	}
	if logger != nil {
		write(logger, &e)
	}
}

func (l *Log) record(e *Event) (func(Event), *slog.Logger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if counter := l.counted.counters()[e.Kind]; counter != nil {
		*counter++
	}
	l.latest[l.total%len(l.latest)] = *e
	l.total++
	return l.hook, l.logger
}

func write(logger *slog.Logger, e *Event) {
	ctx := context.Background()
	level := traits[e.Kind].level
	if !logger.Enabled(ctx, level) {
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
	logger.LogAttrs(ctx, level, "pgtemp: "+e.Kind.String(), attrs...)
}

// Stats returns the counters. The gauges are for the caller to fill in.
func (l *Log) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counted
}

const historyLength = 8

// History returns up to eight of the latest events of a table and of the whole connection, oldest first.
func (l *Log) History(table string) (history []Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	oldest := max(l.total-len(l.latest), 0)
	for i := l.total - 1; i >= oldest && len(history) < historyLength; i-- {
		e := l.latest[i%len(l.latest)]
		if e.Table == table || e.Table == "" {
			history = append(history, e)
		}
	}
	slices.Reverse(history)
	return history
}
