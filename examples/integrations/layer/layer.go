package main

import (
	"context"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// store is a connection layer that logs each statement, and stages rows in temp tables.
type store struct {
	session *session.Session
	log     io.Writer
}

// newStore takes over conn. The session can keep its promises only if it sees all the SQL.
func newStore(conn *pgx.Conn, log io.Writer) *store {
	return &store{session: session.For(conn), log: log}
}

// stage leases a table that holds the rows, until the lease's Release.
func stage[T any](ctx context.Context, s *store, owner string, rows []T) (*session.Lease, error) {
	request := session.Request{Rows: rowset.Slice(rows)}
	request.Owner.Label = owner
	return s.session.Lease(ctx, request)
}

// list runs a query of one column. Run checks the leases that it names, and learns from the outcome.
func list[T any](ctx context.Context, s *store, label, sql string, args ...any) (values []T, err error) {
	err = s.session.Run(ctx, nil, sql, args, func(sender session.Sender, text string) error {
		rows, _ := sender.Query(ctx, text, args...) // the rows report its error
		values, err = pgx.CollectRows(rows, pgx.RowTo[T])
		return err
	})
	s.report(label, err)
	return values, err
}

// exec runs any other statement, BEGIN and ROLLBACK among them.
func (s *store) exec(ctx context.Context, label, sql string, args ...any) error {
	_, err := s.session.Exec(ctx, nil, sql, args...)
	s.report(label, err)
	return err
}

func (s *store) report(label string, err error) {
	if err != nil {
		fmt.Fprintf(s.log, "%s: failed\n", label)
		return
	}
	fmt.Fprintf(s.log, "%s: ok\n", label)
}

func (s *store) close(ctx context.Context) error { return s.session.Close(ctx) }
