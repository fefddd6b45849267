package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/cancel"
)

// Connect opens a connection that can restart, and that survives the end of a context.
func Connect(ctx context.Context, dial *pgx.ConnConfig, config Config) (*Session, error) {
	dial = dial.Copy()
	cancel.Install(dial)
	s, err := open(ctx, dial, config, nil)
	if err != nil {
		return nil, err
	}
	s.dial = dial
	return s, nil
}

// open connects and runs the hook. The connection takes over the types registered on previous.
func open(ctx context.Context, dial *pgx.ConnConfig, config Config, previous *pgx.Conn) (*Session, error) {
	conn, err := pgx.ConnectConfig(ctx, dial)
	if err != nil {
		return nil, err
	}
	s := For(conn)
	s.Configure(config)
	if previous != nil {
		*conn.TypeMap() = *previous.TypeMap()
	}
	if err = s.start(ctx); err == nil && config.AfterConnect != nil {
		if err = config.AfterConnect(ctx, conn); err != nil {
			err = fmt.Errorf("pgtemp: after-connect hook: %w", err)
		} else if s.status() != idle {
			err = errors.New("pgtemp: the after-connect hook left a transaction open")
		}
	}
	if err != nil {
		discard(ctx, conn)
		return nil, err
	}
	return s, nil
}

func discard(ctx context.Context, conn *pgx.Conn) {
	ctx, stop := Detach(ctx)
	defer stop()
	_ = conn.Close(ctx) // the socket is closed whatever this returns
}
