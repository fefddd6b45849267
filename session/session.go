// Package session runs the temp tables of one database session: it hands them out,
// cleans, heals and drops them, and carries them to a new backend. Every statement
// in a table's life is written here.
//
// It is the engine under package pgtemp, which is what programs import. Its API
// serves that package and may change with it.
package session

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/atomic"

	"github.com/gopgtemp/go-pgtemp/heal"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/txstack"
)

type (
	// Lease is a hold on one of a session's tables.
	Lease = pool.Lease[relation, terms]

	table   = pool.Table[relation, terms]
	record  = txstack.Record[*Lease]
	records = txstack.Records[*table, *Lease]
	levels  = txstack.Stack[*table, *Lease]
)

// The transaction states that the server reports.
const (
	idle    = 'I'
	inTx    = 'T'
	aborted = 'E'
)

// cleanupTimeout limits work that must finish whatever becomes of the caller's context.
const cleanupTimeout = 10 * time.Second

var errBusy = errors.New("pgtemp: conn busy; close its open rows or batch, and do not use it from a source that it is loading")

// Session is the state that goes with a connection. Release, Abandon, Stats and
// Leases are safe from any goroutine; all else belongs to the connection's user.
type Session struct {
	config    atomic.Pointer[Config]
	pool      *pool.Pool[relation, terms]
	journal   journal
	emptyOwed atomic.Bool // a table that static SQL can name was released with its rows

	backend
	dial      *pgx.ConnConfig // nil unless the session opened its own connection
	prepared  map[string]prepared
	declared  map[string]prepared // by SQL PREPARE
	settings  settings
	bound     map[string]string // the shape that each name of the user's stands for
	seats     seats
	streaming bool // a COPY is under way
	holds     int  // operations under way that a restart by policy must not interrupt
}

// backend is the part of a session that a restart replaces.
type backend struct {
	conn   *pgx.Conn
	tracer pgx.QueryTracer
	mode   pgx.QueryExecMode

	started bool
	proxied bool // the backend is not the process we shook hands with
	relayed bool // the backend's client is not our socket
	version int  // major
	anyTx   pgx.Tx

	levels     levels
	sight      sight
	markers    heal.Markers
	inBlocks   candidates
	statements statements
	types      typeCache
	targets    map[targetKey]*target
	chores     chores
	term       term
}

const customDataKey = "github.com/gopgtemp/go-pgtemp"

// For returns the connection's session, and makes one on first use. It lives in the
// PgConn because pools make new handles for the same backend.
func For(conn *pgx.Conn) *Session {
	if s, ok := conn.PgConn().CustomData()[customDataKey].(*Session); ok {
		return s
	}
	config := DefaultConfig()
	s := &Session{
		pool:     pool.New[relation, terms](config.Limits),
		prepared: make(map[string]prepared),
		declared: make(map[string]prepared),
		bound:    make(map[string]string),
	}
	s.config.Store(&config)
	rowenc.Register(conn.TypeMap())
	s.adopt(conn)
	return s
}

func (s *Session) adopt(conn *pgx.Conn) {
	config := conn.Config()
	s.backend = backend{conn: conn, tracer: config.Tracer, mode: config.DefaultQueryExecMode, term: newTerm(), inBlocks: candidates{}}
	conn.PgConn().CustomData()[customDataKey] = s
}

// Conn returns the current connection.
func (s *Session) Conn() *pgx.Conn { return s.conn }

// Traced reports whether the connection has a tracer.
func (s *Session) Traced() bool { return s.tracer != nil }

func (s *Session) status() byte { return s.conn.PgConn().TxStatus() }

// roaming reports whether each transaction may run on another backend.
func (s *Session) roaming() bool { return s.proxied && !s.config.Load().Pinned }

// backslashes reports whether a backslash escapes in ordinary string literals.
func (s *Session) backslashes() bool {
	return s.conn.PgConn().ParameterStatus("standard_conforming_strings") == "off"
}

// enter comes before any work of our own that the user asked for.
func (s *Session) enter(ctx context.Context) error {
	if s.streaming || s.conn.PgConn().IsBusy() {
		return errBusy
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.catchUp(ctx)
	switch {
	case s.conn.IsClosed():
		return s.observe(ctx, pgconn.ErrConnClosed)
	case s.status() == aborted:
		return errAborted
	}
	return s.start(ctx)
}

// Ready does the first use's work now, so that a bad option fails early.
func (s *Session) Ready(ctx context.Context) error { return s.enter(ctx) }

// start learns what kind of server this is, once for each backend.
func (s *Session) start(ctx context.Context) error {
	if s.started {
		return nil
	}
	var pid string
	err := s.fly(ctx, flight{guard: []step{{
		sql: "SELECT pg_backend_pid(), current_setting('server_version_num')::int / 10000, inet_client_port()",
		row: func(v [][]byte) {
			pid = string(v[0])
			// A pooler makes up the process ID that it gives its clients.
			s.proxied = pid != strconv.FormatUint(uint64(s.conn.PgConn().PID()), 10)
			s.version = integer(v[1])
			s.relayed = s.proxied || integer(v[2]) != localPort(s.conn)
		},
	}}})
	if err == nil && s.proxied {
		var pinned bool
		pinned, err = s.pinnedByPgpool(ctx, pid)
		s.proxied = !pinned
	}
	if err == nil {
		err = s.sizeBuffers(ctx, setBuffers)
	}
	s.started = err == nil
	return err
}

const (
	setBuffers = "SELECT set_config('temp_buffers', $1, false)"
	// restoreBuffers makes good a rollback or a RESET, and gives way to a SET of the user's.
	restoreBuffers = setBuffers + " FROM pg_settings WHERE name = 'temp_buffers' AND source <> 'session'"
)

// sizeBuffers sets temp_buffers, which the server reads as it first uses a temp table.
func (s *Session) sizeBuffers(ctx context.Context, sql string) error {
	size := s.config.Load().TempBuffers
	if size == "" || s.roaming() {
		return nil
	}
	return s.ask(ctx, sql, texts(size), nil)
}

// AnyTx returns a pgx transaction that was never begun and is never ended, for the
// methods that only pgx's own type can provide.
func (s *Session) AnyTx(ctx context.Context) (_ pgx.Tx, err error) {
	if s.anyTx == nil {
		ctx, cancel := Detach(ctx) // pgx closes the connection if the context has ended
		defer cancel()
		s.anyTx, err = s.conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: ";"})
	}
	return s.anyTx, s.observe(ctx, err)
}

// Close disconnects for good: no restart follows, by policy or by request.
func (s *Session) Close(ctx context.Context) error {
	s.dial = nil
	return s.Disconnect(ctx)
}

// Disconnect closes the connection. Its leases are lost.
func (s *Session) Disconnect(ctx context.Context) error {
	err := s.conn.Close(ctx)
	s.bury(CauseClosed, nil)
	return err
}

// Detach returns a context for clean-up: it keeps the values of ctx, and has a time
// limit of its own.
func Detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}
