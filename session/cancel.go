package session

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// cancelGrace is how long a server may ignore cancel requests before the connection is given up.
	cancelGrace = 5 * time.Second
	// cancelInterval parts the requests. The server drops one that arrives between statements.
	cancelInterval = 50 * time.Millisecond
)

// canceller answers the end of a context by cancelling the statement, where pgx
// would close the connection and with it every table.
type canceller struct {
	conn       *pgconn.PgConn
	stop, done chan struct{}

	mu     sync.Mutex // orders changes to the socket's deadline
	active bool
}

const cancellerKey = customDataKey + "/canceller"

// canceller returns the connection's, or nil if it has another context handler.
func (s *Session) canceller() *canceller {
	c, _ := s.conn.PgConn().CustomData()[cancellerKey].(*canceller)
	return c
}

// waiting marks the context of a wait in which there is no statement to cancel.
type waiting struct{}

// WaitForNotification is pgx's WaitForNotification.
func (s *Session) WaitForNotification(ctx context.Context) (*pgconn.Notification, error) {
	n, err := s.conn.WaitForNotification(context.WithValue(ctx, waiting{}, true))
	return n, s.observe(ctx, err)
}

// Resume restarts the server's time to answer a cancel, for a caller that comes back
// to open results after their context has ended. It reports whether pgx was kept from
// seeing that end, and so will go on returning rows.
func (s *Session) Resume() bool {
	c := s.canceller()
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.active {
		_ = c.conn.Conn().SetDeadline(time.Now().Add(cancelGrace))
	}
	return true
}

func (c *canceller) setDeadline(deadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active = !deadline.IsZero()
	_ = c.conn.Conn().SetDeadline(deadline) // fails only on a closed socket
}

func (c *canceller) HandleCancel(ctx context.Context) {
	deadline := time.Now()
	if ctx.Value(waiting{}) == nil {
		deadline = deadline.Add(cancelGrace)
	}
	c.setDeadline(deadline)
	c.stop, c.done = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(c.done)
		ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
		for ctx.Err() == nil {
			_ = c.conn.CancelRequest(ctx) // the deadline covers a request that never arrives
			select {
			case <-c.stop:
				return
			case <-time.After(cancelInterval):
			}
		}
	}()
}

// HandleUnwatchAfterCancel waits for a request in flight. The server hangs up on one
// only after signalling the backend, so it cannot hit the next statement.
func (c *canceller) HandleUnwatchAfterCancel() {
	close(c.stop)
	<-c.done
	c.setDeadline(time.Time{})
}

// heeding ends a source with its context. The server acts on a cancel request only as more
// data arrives, and pgx sends none until it has 64 kB.
type heeding struct {
	pgx.CopyFromSource
	ctx context.Context
}

func (h heeding) Next() bool { return h.ctx.Err() == nil && h.CopyFromSource.Next() }
func (h heeding) Err() error { return cmp.Or(h.CopyFromSource.Err(), h.ctx.Err()) }
