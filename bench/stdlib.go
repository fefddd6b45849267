package bench

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// OursOnStdlib is pgtempsql.With on pgx's own driver.
const OursOnStdlib = "With on stdlib"

// DatabaseSQL is the cycle through pgtempsql.With on a *sql.DB, on our driver and on pgx's. The
// rivals take the pgx connection out of a *sql.Conn, which is the only way that they can COPY.
func DatabaseSQL(size int) Case {
	j := newJob(intLines("items", items), conditions{}, size)
	contender := func(name, setUp string, cycle func(context.Context, *sql.DB, *input[line[int64]]) error) Contender {
		return Contender{name, func(ctx context.Context, url string) (*Runner, error) {
			config, err := pgx.ParseConfig(url)
			if err != nil {
				return nil, err
			}
			connector := stdlib.GetConnector(*config)
			if name == Ours {
				connector = pgtempsql.NewConnector(config)
			}
			db := sql.OpenDB(connector)
			_, err = db.ExecContext(ctx, setUp)
			return SQLRunner(db, func(ctx context.Context, _, n int) error { return cycle(ctx, db, j.input(n)) }), err
		}}
	}
	c := Case{Name: fmt.Sprintf("database_sql/rows=%d", size)}
	for _, m := range j.ordinary() {
		c.Contenders = append(c.Contenders, contender(m.name, m.setUp, func(ctx context.Context, db *sql.DB, in *input[line[int64]]) error {
			conn, err := db.Conn(ctx)
			if err != nil {
				return err
			}
			defer conn.Close()
			return conn.Raw(func(driver any) error { return m.lease(ctx, driver.(*stdlib.Conn).Conn(), in, 0) })
		}))
	}
	with := func(ctx context.Context, db *sql.DB, in *input[line[int64]]) error {
		return pgtempsql.With(ctx, db, in.rows, func(tx *sql.Tx, t *pgtemp.Table) error {
			return in.check(tx.QueryRowContext(ctx, j.joinSQL(t.SQL()+" k", 0)))
		})
	}
	c.Contenders = append(c.Contenders, contender(OursOnStdlib, "", with), contender(Ours, "", with))
	return c
}

// SQLRunner returns a runner whose Close closes db.
func SQLRunner(db *sql.DB, cycle func(ctx context.Context, worker, n int) error) *Runner {
	return &Runner{Cycle: cycle, closers: []func(){func() { db.Close() }}}
}
