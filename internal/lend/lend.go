// Package lend lets package pgtempsql pass a database/sql transaction to the helpers.
package lend

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// Conn is a connection that its holder lends only for the length of a call.
type Conn struct {
	// Do calls fn with the connection, or fails if it can no longer be had.
	Do func(ctx context.Context, fn func(*pgx.Conn) error) error
	// Caller is the call site in the user's program.
	Caller uintptr
}

// Begin makes Conn a pgtemp.DB. The holder begins its own transactions.
func (*Conn) Begin(context.Context) (pgx.Tx, error) { return nil, errors.ErrUnsupported }
