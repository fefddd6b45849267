package pgtemp

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/session"
)

// ConnOption adjusts a connection. Give it to Connect, Wrap or, for a pool, NewGroup.
type ConnOption func(*session.Config)

func configured(config session.Config, opts []ConnOption) session.Config {
	for _, opt := range opts {
		opt(&config)
	}
	return config
}

// MaxLeases limits the live leases of a connection. The default is 1000.
func MaxLeases(n int) ConnOption { return func(c *session.Config) { c.MaxLeases = n } }

// MaxIdle limits the idle tables of a connection. The least recently used are dropped
// at its next use, and zero keeps none.
//
// The default is as many as the backend can drop with max_locks_per_transaction locks, and
// at most 64. It drops them all at once as it exits, so raise that setting along with this one.
func MaxIdle(n int) ConnOption {
	return func(c *session.Config) {
		c.MaxIdle = max(n, 0)
		c.MaxIdleLocks = math.MaxInt
	}
}

// IdleTimeout drops an idle table this long after its last lease began, at the
// connection's next use. The default is 10 minutes.
func IdleTimeout(d time.Duration) ConnOption { return func(c *session.Config) { c.IdleTimeout = d } }

// MaxTableAge is how long a table is reused before it is truncated, which lets its
// database freeze old rows. A lease older than this is reported. The default is an hour.
func MaxTableAge(d time.Duration) ConnOption { return func(c *session.Config) { c.MaxTableAge = d } }

// TempBuffers sets temp_buffers, such as "64MB", before a backend's first temp table,
// after which PostgreSQL refuses to change it. The default is the server's. It is not
// applied to backends that a pooler shares.
func TempBuffers(size string) ConnOption { return func(c *session.Config) { c.TempBuffers = size } }

// PinnedBackend declares that a proxy keeps this connection on one backend, as PgBouncer
// does in session mode. Without it, a lease behind a proxy must live inside a transaction.
func PinnedBackend() ConnOption { return func(c *session.Config) { c.Pinned = true } }

// AfterConnect runs fn on each backend that Connect or Restart opens. It must take no lease.
func AfterConnect(fn func(ctx context.Context, conn *pgx.Conn) error) ConnOption {
	return func(c *session.Config) { c.AfterConnect = fn }
}

// HookRestores declares that AfterConnect restores the named settings, such as "app.tenant",
// or all custom settings for "*". Restart is refused while any other custom setting is in
// force. If the backend is dead, it is also refused where a setting that is not named here,
// such as "role" or "search_path", could have changed unseen.
func HookRestores(settings ...string) ConnOption {
	return func(c *session.Config) { c.HookRestores = slices.Concat(c.HookRestores, settings) }
}

// RestartAfter restarts a connection made by Connect once its backend has reached the
// age or served the number of leases, to shed the memory that it has gathered. Zero
// sets no limit, and is the default for both. Each backend takes up to a fifth off at
// random. The restart happens before a statement outside any transaction, and may use a
// quarter of the time to that statement's deadline. If it is refused or fails, the
// connection goes on and tries again after 30 seconds.
func RestartAfter(age time.Duration, leases int) ConnOption {
	return func(c *session.Config) {
		c.RestartAge = age
		c.RestartLeases = leases
	}
}

// Logger logs each [Event]: leaks, old leases and failed maintenance as warnings;
// losses, heals and restarts as information; the rest for debugging. By default
// nothing is logged.
func Logger(logger *slog.Logger) ConnOption { return func(c *session.Config) { c.Logger = logger } }

// OnEvent calls fn for each [Event], on whichever goroutine caused it. It must be quick
// and safe for concurrent use, and must not use the connection.
func OnEvent(fn func(Event)) ConnOption { return func(c *session.Config) { c.OnEvent = fn } }
