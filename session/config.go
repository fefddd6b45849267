package session

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Config holds a session's options. Start from DefaultConfig.
type Config struct {
	// Limits bounds the tables. A MaxIdleLocks of zero stands for the server's
	// max_locks_per_transaction, because a backend drops all its tables in one transaction as it exits.
	pool.Limits
	// MaxTableAge is how long a table is reused before it is truncated. An older lease is reported.
	MaxTableAge time.Duration
	// TempBuffers, unless it is empty, is set before each backend's first temp table.
	TempBuffers string
	// Pinned declares that a proxy keeps the connection on one backend.
	Pinned bool

	// AfterConnect runs on each backend that Connect or Restart opens.
	AfterConnect func(context.Context, *pgx.Conn) error
	// HookRestores names the settings that AfterConnect restores; "*" stands for all.
	HookRestores []string
	// RestartAge and RestartLeases, unless they are zero, restart a backend that has reached them.
	RestartAge    time.Duration
	RestartLeases int

	// Logger and OnEvent, unless they are nil, get each event.
	Logger  *slog.Logger
	OnEvent func(events.Event)
}

// DefaultConfig returns the options of a new session.
func DefaultConfig() Config {
	return Config{
		Limits:      pool.Limits{MaxLeases: 1000, MaxIdle: 64, IdleTimeout: 10 * time.Minute},
		MaxTableAge: time.Hour,
	}
}

// Config returns the session's options.
func (s *Session) Config() Config { return *s.config }

// Configure replaces the session's options.
func (s *Session) Configure(config Config) {
	if config.TempBuffers != s.config.TempBuffers || config.Pinned != s.config.Pinned {
		s.backend.identified = false
	}
	*s.config = config
	s.registry.pool.SetLimits(s.backend.limits())
	s.registry.log.ReportTo(config.OnEvent, config.Logger)
	s.cleaner.nextPass = time.Time{}
}
