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

// DatabaseSQL is the cycle through pgtempsql.With on a *sql.DB. The rivals take the pgx
// connection out of a *sql.Conn, which is the only way that they can COPY.
func DatabaseSQL(size int) Case {
	j := newJob(intLines("items", items), conditions{}, size)
	contender := func(name, setUp string, cycle func(context.Context, *sql.DB, *input[line[int64]]) error) Contender {
		return Contender{name, func(ctx context.Context, url string) (*Runner, error) {
			config, err := pgx.ParseConfig(url)
			if err != nil {
				return nil, err
			}
			db := stdlib.OpenDB(*config)
			_, err = db.ExecContext(ctx, setUp)
			return &Runner{
				closers: []func(){func() { db.Close() }},
				Cycle:   func(ctx context.Context, _, n int) error { return cycle(ctx, db, j.input(n)) },
			}, err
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
	c.Contenders = append(c.Contenders, contender(Ours, "", func(ctx context.Context, db *sql.DB, in *input[line[int64]]) error {
		return pgtempsql.With(ctx, db, in.rows, func(tx *sql.Tx, t *pgtemp.Table) error {
			return in.check(tx.QueryRowContext(ctx, j.joinSQL(t.SQL()+" k", 0)))
		})
	}))
	return c
}
