package session

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// backend is the connection, and what is known of the server process behind it.
// A restart replaces its contents.
type backend struct {
	config  *Config
	conn    *pgx.Conn
	wire    *pipeline.Conn
	catalog *catalog.Catalog

	// The rest is known once identified is set.
	identified bool
	pooled     bool // a pooler stands between us and the server
	version    int  // major
	maxLocks   int
	// id goes into the name of each table. It is random, except on a shared backend,
	// where all clients must arrive at the same names.
	id uint64

	leases      int  // how many it has served
	userHasConn bool // so that SQL can reach it around the session
}

func newBackend(conn *pgx.Conn, config *Config) *backend {
	return &backend{config: config, conn: conn, wire: pipeline.For(conn), catalog: catalog.For(conn), id: rand.Uint64()}
}

func (b *backend) status() byte { return b.wire.Status() }
func (b *backend) inTx() bool   { return b.status() != pipeline.Idle }
func (b *backend) closed() bool { return b.wire.Closed() }

// shared reports whether a pooler may run each transaction on another backend.
func (b *backend) shared() bool { return b.pooled && !b.config.Pinned }

// limits returns the configured limits, with the server's filled in.
func (b *backend) limits() pool.Limits {
	limits := b.config.Limits
	limits.MaxIdleLocks = cmp.Or(limits.MaxIdleLocks, b.maxLocks)
	return limits
}

// backendIDSQL is the same for every client of a backend, and for no other backend.
const backendIDSQL = "extract(epoch FROM pg_postmaster_start_time())::int8 << 24 # pg_backend_pid()"

const identifySQL = "SELECT current_setting('server_version_num')::int / 10000, current_setting('max_locks_per_transaction')::int, " + backendIDSQL

// identify learns what kind of server this is.
func (b *backend) identify(ctx context.Context) (err error) {
	var sharedID uint64
	b.pooled, err = b.wire.FindRoute(ctx, pipeline.Statement{SQL: identifySQL, Scan: []any{&b.version, &b.maxLocks, &sharedID}})
	if err != nil {
		return err
	}
	if b.shared() {
		b.id = sharedID
	}
	b.wire.Prepares = !b.shared()
	err = b.sizeBuffers(ctx, setBuffersSQL)
	b.identified = err == nil
	return err
}

const (
	setBuffersSQL = "SELECT set_config('temp_buffers', $1, false)"
	// restoreBuffersSQL makes good a rollback or a RESET, and gives way to a SET of the user's.
	restoreBuffersSQL = setBuffersSQL + " FROM pg_settings WHERE name = 'temp_buffers' AND source <> 'session'"
)

// sizeBuffers sets temp_buffers, which the server reads as it first uses a temp table.
func (b *backend) sizeBuffers(ctx context.Context, sql string) error {
	if b.config.TempBuffers == "" || b.shared() {
		return nil
	}
	return b.wire.Query(ctx, pipeline.Statement{SQL: sql, Args: pipeline.Text(b.config.TempBuffers)})
}
