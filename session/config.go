package session

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// Config holds a session's options. Package pgtemp documents each of them.
type Config struct {
	pool.Limits
	MaxTableAge time.Duration
	TempBuffers string
	Pinned      bool

	AfterConnect  func(context.Context, *pgx.Conn) error
	HookRestores  []string // custom settings; "*" stands for all
	RestartAge    time.Duration
	RestartLeases int

	Logger  *slog.Logger
	OnEvent func(Event)
}

// DefaultConfig returns the options of a new session.
func DefaultConfig() Config {
	return Config{
		Limits:      pool.Limits{MaxLeases: 1000, MaxIdle: 64, IdleTimeout: 10 * time.Minute},
		MaxTableAge: time.Hour,
	}
}

// Config returns the session's options.
func (s *Session) Config() Config { return *s.config.Load() }

// Configure replaces the session's options.
func (s *Session) Configure(config Config) {
	old := s.config.Swap(&config)
	s.pool.SetLimits(config.Limits)
	s.started = s.started && old.TempBuffers == config.TempBuffers
	s.chores.next = time.Time{}
}
