// Package pipeline sends pgtemp's own statements, many to a round trip, in a way that
// keeps their failure from aborting a transaction of the user's. It knows nothing of tables.
package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The transaction states that the server reports.
const (
	Idle    = 'I'
	InTx    = 'T'
	Aborted = 'E'
)

// ErrBusy means that the connection is in the middle of another statement.
var ErrBusy = errors.New("pgtemp: conn busy; close its open rows or batch, and do not use it from a source that it is loading")

// Conn sends batches over a pgx connection. It belongs to the goroutine that uses that.
type Conn struct {
	// Prepares allows prepared statements. Set it once the connection is known to keep one backend.
	Prepares bool

	conn     *pgx.Conn
	tracer   pgx.QueryTracer
	mode     pgx.QueryExecMode
	prepared preparedCache
	copying  bool
	direct   bool
}

const customDataKey = "github.com/gopgtemp/go-pgtemp/pipeline"

// For returns the connection's Conn, and makes one on first use.
func For(conn *pgx.Conn) *Conn {
	data := conn.PgConn().CustomData()
	c, ok := data[customDataKey].(*Conn)
	if !ok {
		config := conn.Config()
		c = &Conn{conn: conn, tracer: config.Tracer, mode: config.DefaultQueryExecMode}
		data[customDataKey] = c
	}
	return c
}

// Pgx returns the connection underneath.
func (c *Conn) Pgx() *pgx.Conn { return c.conn }

// Traced reports whether the connection has a tracer.
func (c *Conn) Traced() bool { return c.tracer != nil }

// Mode returns the connection's default exec mode.
func (c *Conn) Mode() pgx.QueryExecMode { return c.mode }

// Untyped reports whether pgx, in that exec mode, does not learn the types of parameters and sends only text.
func Untyped(mode pgx.QueryExecMode) bool {
	return mode == pgx.QueryExecModeExec || mode == pgx.QueryExecModeSimpleProtocol
}

// Status returns Idle, InTx or Aborted.
func (c *Conn) Status() byte { return c.conn.PgConn().TxStatus() }

// Closed reports whether the connection was closed or has died.
func (c *Conn) Closed() bool { return c.conn.IsClosed() }

// Copying reports whether a COPY of ours is under way. Another goroutine then has the connection.
func (c *Conn) Copying() bool { return c.copying }

// Busy reports whether a statement is under way.
func (c *Conn) Busy() bool { return c.copying || c.conn.PgConn().IsBusy() }

// Backslashes reports whether a backslash escapes in ordinary string literals.
func (c *Conn) Backslashes() bool {
	return c.conn.PgConn().ParameterStatus("standard_conforming_strings") == "off"
}

// ForgetPrepared notes that the server has deallocated every prepared statement.
func (c *Conn) ForgetPrepared() { c.prepared.forgetAll() }

// Close closes the connection, whatever has become of ctx.
func (c *Conn) Close(ctx context.Context) {
	ctx, cancel := Detach(ctx)
	defer cancel()
	_ = c.conn.Close(ctx) // the socket is closed whatever this returns
}

// cleanupTimeout limits work that must finish whatever becomes of the caller's context.
const cleanupTimeout = 10 * time.Second

// Detach returns a context for clean-up. It keeps the values of ctx, and has a time limit of its own.
func Detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

// ServerError returns the server's part of err, or a zero error if it has none.
func ServerError(err error) *pgconn.PgError {
	var pgErr *pgconn.PgError
	if !errors.As(err, &pgErr) {
		return &pgconn.PgError{}
	}
	return pgErr
}

// SplitArgs takes the exec mode and the rewriter off the front of pgx's arguments.
func SplitArgs(args []any) (mode pgx.QueryExecMode, rewriter pgx.QueryRewriter, values []any) {
	for ; len(args) > 0; args = args[1:] {
		switch arg := args[0].(type) {
		case pgx.QueryExecMode:
			mode = arg
		case pgx.QueryRewriter:
			rewriter = arg
		case pgx.QueryResultFormats, pgx.QueryResultFormatsByOID:
		default:
			return mode, rewriter, args
		}
	}
	return mode, rewriter, nil
}
