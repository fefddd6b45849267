// Package lend lets package pgtempsql pass a database/sql handle to the helpers.
package lend

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/session"
)

// Conn is a connection that its holder lends only for the length of a call.
type Conn struct {
	// Do calls fn with the connection, or fails if it can no longer be had.
	Do func(ctx context.Context, fn func(*pgx.Conn) error) error
	// Caller is the call site in the user's program.
	Caller uintptr
	// Watch is set by Do before it calls fn. It is nil if the holder's SQL goes around the session.
	Watch *Watch
}

// Watch is the state of a holder that sends all its SQL through the session.
type Watch struct {
	// Tx ends with the holder's transaction. It is nil if the holder has begun none.
	Tx *session.Scope
	// Beginning is set while that transaction waits for its first lease to send the BEGIN.
	Beginning bool
}

// Begin makes Conn a pgtemp.DB. The holder begins its own transactions.
func (*Conn) Begin(context.Context) (pgx.Tx, error) { return nil, errors.ErrUnsupported }
