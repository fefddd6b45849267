package session

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/cancel"
)

// cancelGrace is how long a server may ignore cancel requests before the connection is given up.
const cancelGrace = cancel.Grace

// WaitForNotification is pgx's WaitForNotification.
func (s *Session) WaitForNotification(ctx context.Context) (*pgconn.Notification, error) {
	n, err := s.conn.WaitForNotification(cancel.NoStatement(ctx))
	return n, s.observe(ctx, err)
}

// Cancels reports whether the end of a context cancels the statement and keeps the
// connection. If so, pgx goes on returning rows after that end.
func (s *Session) Cancels() bool { return cancel.Installed(s.conn) }
