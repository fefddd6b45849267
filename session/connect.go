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
	s.restarts.dial = dial
	s.restarts.startClock()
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
	if err := s.Do(ctx, func(*pgx.Conn) error { return s.runHook(ctx) }); err != nil {
		s.backend.wire.Close(ctx)
		return nil, err
	}
	return s, nil
}

func (s *Session) runHook(ctx context.Context) error {
	if s.config.AfterConnect == nil {
		return nil
	}
	if err := s.config.AfterConnect(ctx, s.backend.conn); err != nil {
		return fmt.Errorf("pgtemp: after-connect hook: %w", err)
	}
	if s.backend.inTx() {
		return errors.New("pgtemp: the after-connect hook left a transaction open")
	}
	return nil
}
