package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// The contenders' names.
const (
	Ours       = "pgtemp"
	OursWith   = "With"
	OursQuery  = "Query"
	CreateDrop = "create-drop"
	CommitDrop = "on-commit-drop"
	DeleteRows = "delete-rows"
	LsFusion   = "lsfusion-sql"
	Pipelined  = "pipelined"
	Unnest     = "unnest"
)

// Ordinary lists the rivals written with pgx's ordinary calls. The fastest is "best".
var Ordinary = []string{CreateDrop, CommitDrop, DeleteRows, LsFusion}

// job is the cycle: load rows, join them to a table, give the table back.
type job[T any] struct {
	*rowType[T]
	conditions
	input func(n int) *input[T]
}

// conditions vary a job. The zero value is one lease and one query, on a warm connection.
type conditions struct {
	primaryKey bool
	queries    int  // on each lease
	leases     int  // in one transaction of the caller's; zero for no such transaction
	rollBack   bool // that transaction
	cold       bool // each cycle is a connection's first
	workers    int
	pooled     bool // the workers share a pgxpool
	delay      time.Duration
	noJoin     bool   // the rows are only counted
	pageCost   string // random_page_cost, unless it is the server's
}

// queryer is what the contenders need of a connection or a transaction.
type queryer interface {
	Begin(ctx context.Context) (pgx.Tx, error)
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
}

// method is one contender's way through a job.
type method[T any] struct {
	name  string
	setUp string // once for each connection
	// onWrapper is set if it needs a *pgtemp.Conn.
	onWrapper bool
	// lease does one load and its queries. nth counts from 1 within the caller's transaction, and is 0 outside one.
	lease func(ctx context.Context, db queryer, in *input[T], nth int) error
}

func (j *job[T]) tableDefinition() string {
	if j.primaryKey {
		return "(" + j.definition() + ", PRIMARY KEY (id))"
	}
	return "(" + j.definition() + ")"
}

func (j *job[T]) joinSQL(from string, variant int) string {
	if j.noJoin {
		return "SELECT count(*), sum(id % 1000)::int8 FROM " + from
	}
	return "SELECT count(*), sum(i.price) FROM " + from + " JOIN " + j.joinTo + " i USING (id)" + []string{"", " WHERE i.price >= 0", " WHERE i.price < 1000"}[variant%3]
}

func (in *input[T]) check(row pgx.Row) error {
	var count, total int64
	if err := row.Scan(&count, &total); err != nil {
		return err
	}
	if count != int64(len(in.rows)) || total != in.total {
		return fmt.Errorf("got %d rows worth %d, want %d worth %d", count, total, len(in.rows), in.total)
	}
	return nil
}

func (j *job[T]) join(ctx context.Context, db queryer, from string, in *input[T], args ...any) error {
	for variant := range max(j.queries, 1) {
		if err := in.check(db.QueryRow(ctx, j.joinSQL(from, variant), args...)); err != nil {
			return err
		}
	}
	return nil
}

func (j *job[T]) cycle(ctx context.Context, m *method[T], db queryer, n int) error {
	if j.leases == 0 {
		return m.lease(ctx, db, j.input(n), 0)
	}
	tx, err := db.Begin(ctx)
	if err != nil {
		return err
	}
	for nth := 1; err == nil && nth <= j.leases; nth++ {
		err = m.lease(ctx, tx, j.input(n+nth), nth)
	}
	if err != nil || j.rollBack {
		return cmp.Or(err, tx.Rollback(ctx))
	}
	return tx.Commit(ctx)
}

func (j *job[T]) compare(name string, methods ...*method[T]) Case {
	c := Case{Name: name, Workers: j.workers}
	for _, m := range methods {
		c.Contenders = append(c.Contenders, Contender{m.name, func(ctx context.Context, url string) (*Runner, error) {
			j.input(0)
			if j.pooled {
				return j.openPool(ctx, m, url)
			}
			return j.open(ctx, m, url)
		}})
	}
	return c
}

func (j *job[T]) open(ctx context.Context, m *method[T], url string) (*Runner, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if j.pageCost != "" {
		config.RuntimeParams["random_page_cost"] = j.pageCost
	}
	if j.delay > 0 {
		(&pgtest.Wire{Delay: j.delay}).Attach(&config.Config)
	}
	r := new(Runner)
	handles := make([]queryer, max(j.workers, 1))
	connect := func(ctx context.Context) error {
		r.Close()
		r.closers = nil
		for i := range handles {
			conn, err := j.connect(ctx, m, config)
			if err != nil {
				return err
			}
			r.closers = append(r.closers, func() { conn.Close(ctx) })
			handles[i] = conn
		}
		return nil
	}
	ready := make([]bool, len(handles))
	r.Cycle = func(ctx context.Context, worker, n int) error {
		if m.setUp != "" && (!ready[worker] || j.cold) {
			ready[worker] = true
			if _, err := handles[worker].Exec(ctx, m.setUp); err != nil {
				return err
			}
		}
		return j.cycle(ctx, m, handles[worker], n)
	}
	if j.cold {
		r.Before = connect
	}
	return r, connect(ctx)
}

type connection interface {
	queryer
	Close(ctx context.Context) error
}

func (j *job[T]) connect(ctx context.Context, m *method[T], config *pgx.ConnConfig) (connection, error) {
	if m.onWrapper && !j.cold {
		return pgtemp.ConnectConfig(ctx, config)
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil || !m.onWrapper {
		return conn, err
	}
	return pgtemp.Wrap(conn), nil // Connect would do some of the first lease's work before the clock starts
}

func (j *job[T]) openPool(ctx context.Context, m *method[T], url string) (*Runner, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(j.workers)
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, m.setUp)
		return err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Runner{closers: []func(){pool.Close}, Cycle: func(ctx context.Context, _, n int) error {
		if m.name != LsFusion {
			return j.cycle(ctx, m, pool, n)
		}
		return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return j.cycle(ctx, m, conn, n) })
	}}, nil
}
