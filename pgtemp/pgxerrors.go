package pgtemp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"
)

// connClosedError answers as pgx's error for a closed connection does.
type connClosedError struct{}

func (connClosedError) Error() string     { return pgconn.ErrConnClosed.Error() }
func (connClosedError) Unwrap() error     { return pgconn.ErrConnClosed }
func (connClosedError) SafeToRetry() bool { return true }

// markTimeout makes pgconn.Timeout true of an error that the deadline of ctx caused.
// After Connect the server cancels such a statement, so pgconn sees no timeout itself.
func markTimeout(ctx context.Context, err error) error {
	if err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	if !errors.Is(err, context.DeadlineExceeded) || pgconn.Timeout(err) {
		return err
	}
	return &timeoutError{err}
}

type timeoutError struct{ err error }

func (e *timeoutError) Error() string { return e.err.Error() }
func (e *timeoutError) Unwrap() error { return e.err }

// SafeToRetry hides the answer of the error behind As, which is for a statement never sent.
func (e *timeoutError) SafeToRetry() bool { return pgconn.SafeToRetry(e.err) }

// As satisfies pgconn.Timeout, which looks for a type that pgconn does not export.
func (e *timeoutError) As(target any) bool {
	return errors.As(e.err, target) || errors.As(pgconnTimeout(), target)
}

// pgconnTimeout returns an error of that type. pgconn makes one for a context that has
// already ended, before it touches the socket, so a connection without a socket serves.
var pgconnTimeout = sync.OnceValue(func() error {
	conn, err := pgconn.Construct(&pgconn.HijackedConn{Config: &pgconn.Config{
		BuildFrontend: pgproto3.NewFrontend,
		BuildContextWatcherHandler: func(*pgconn.PgConn) ctxwatch.Handler {
			return &pgconn.DeadlineContextWatcherHandler{}
		},
	}})
	if err != nil {
		return err
	}
	expired, cancel := context.WithDeadline(context.Background(), time.Time{})
	defer cancel()
	return conn.WaitForNotification(expired)
})
