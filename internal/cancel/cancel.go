// Package cancel answers the end of a context by cancelling the statement, where pgx
// would close the connection and with it every temp table.
//
// A cancel request names a backend, not a statement, so one that arrives late stops
// whatever runs then. One rule prevents that: a connection stays open only if every
// request sent for it is known to have arrived. There are two ways to know:
//
//   - The statement failed with the error that the request causes.
//   - The server itself hung up on the request, which it does after signalling the
//     backend. A proxy may hang up first and forward the request at any later time.
package cancel

import (
	"cmp"
	"context"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
)

const customDataKey = "github.com/gopgtemp/go-pgtemp/internal/cancel"

// Install makes connections from config cancel their statements, unless config has a
// context handler other than pgx's default. The hooks already in config still run.
func Install(config *pgx.ConnConfig) {
	wrapSocket(config)
	replaceDefaultHandler(config)
	watchErrors(config)
	checkRouteAfterConnect(config)
}

// Installed reports whether the connection has the handler. If so, pgx goes on returning
// rows after their context has ended, and it is for the caller to stop reading.
func Installed(conn *pgx.Conn) bool { return handlerOf(conn.PgConn()) != nil }

func handlerOf(conn *pgconn.PgConn) *handler {
	h, _ := conn.CustomData()[customDataKey].(*handler)
	return h
}

func wrapSocket(config *pgx.ConnConfig) {
	previous := config.AfterNetConnect
	config.AfterNetConnect = func(ctx context.Context, config *pgconn.Config, conn net.Conn) (net.Conn, error) {
		if previous == nil {
			return &socket{Conn: conn}, nil
		}
		conn, err := previous(ctx, config, conn)
		if err != nil || conn == nil {
			return conn, err
		}
		return &socket{Conn: conn}, nil
	}
}

func replaceDefaultHandler(config *pgx.ConnConfig) {
	previous := config.BuildContextWatcherHandler
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		configured := previous(conn)
		_, isDefault := configured.(*pgconn.DeadlineContextWatcherHandler)
		wrapped, isWrapped := conn.Conn().(*socket)
		if !isDefault || !isWrapped {
			return configured
		}
		h := &handler{conn: conn, socket: wrapped}
		conn.CustomData()[customDataKey] = h
		return h
	}
}

func watchErrors(config *pgx.ConnConfig) {
	previous := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, err *pgconn.PgError) bool {
		h := handlerOf(conn)
		if h != nil && causedByRequest(err) {
			h.cancelled.Store(true)
		}
		return previous == nil || previous(conn, err)
	}
}

func checkRouteAfterConnect(config *pgx.ConnConfig) {
	previous := config.AfterConnect
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		h := handlerOf(conn)
		if h != nil {
			direct, err := isDirect(ctx, conn)
			if err != nil {
				return err
			}
			h.direct = direct
		}
		if previous == nil {
			return nil
		}
		return previous(ctx, conn)
	}
}

type noStatementKey struct{}

// NoStatement returns the context for WaitForNotification. There is no statement to
// cancel, so its end interrupts the wait at once.
func NoStatement(ctx context.Context) context.Context {
	return context.WithValue(ctx, noStatementKey{}, true)
}

// Source returns rows that end with ctx. During COPY the server acts on a cancel request
// only as more data arrives, and pgx sends none until it has 64 kB.
func Source(ctx context.Context, rows pgx.CopyFromSource) pgx.CopyFromSource {
	return source{CopyFromSource: rows, ctx: ctx}
}

type source struct {
	pgx.CopyFromSource
	ctx context.Context
}

func (s source) Next() bool { return s.ctx.Err() == nil && s.CopyFromSource.Next() }
func (s source) Err() error { return cmp.Or(s.CopyFromSource.Err(), s.ctx.Err()) }
