// Quickstart shows a table being reused, rolled back, healed and carried across a
// restart, and then times pgtemp against CREATE and DROP. Run it with `make demo`.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type key struct {
	ID int64 `db:"id"`
}

func main() {
	if err := run(context.Background(), reuse, rollBack, heal, restart, compare); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, steps ...func(context.Context, *pgtemp.Conn) error) error {
	conn, err := pgtemp.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, `CREATE TABLE items AS SELECT n::int8 id, n * 10 price FROM generate_series(1, 100000) n;
		ALTER TABLE items ADD PRIMARY KEY (id); ANALYZE items`)
	if err != nil {
		return err
	}
	for _, step := range steps {
		if err == nil {
			err = step(ctx, conn)
		}
	}
	_, dropErr := conn.Exec(ctx, "DROP TABLE items")
	return errors.Join(err, dropErr)
}

func total(ctx context.Context, conn *pgtemp.Conn, table string) (sum int64, err error) {
	err = conn.QueryRow(ctx, "SELECT sum(price) FROM "+table+" k JOIN items USING (id)").Scan(&sum)
	return sum, err
}

// price is the whole cycle: load, join, release.
func price(ctx context.Context, conn *pgtemp.Conn, keys []key) (int64, error) {
	t, err := pgtemp.Load(ctx, conn, keys)
	if err != nil {
		return 0, err
	}
	defer t.Release()
	return total(ctx, conn, t.SQL())
}

func reuse(ctx context.Context, conn *pgtemp.Conn) error {
	fmt.Println("Reuse")
	for _, keys := range [][]key{{{1}, {2}}, {{3}, {4}}} {
		sum, err := price(ctx, conn, keys)
		if err != nil {
			return err
		}
		stats := conn.Stats()
		fmt.Printf("  %v cost %d; tables created: %d, reused: %d\n", keys, sum, stats.Misses, stats.Hits)
	}
	return nil
}

func rollBack(ctx context.Context, conn *pgtemp.Conn) error {
	fmt.Println("Nested rollback")
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		outer, err := pgtemp.Load(ctx, tx, []key{{1}})
		if err != nil {
			return err
		}
		defer outer.Release()
		savepoint, err := tx.Begin(ctx)
		if err != nil {
			return err
		}
		inner, err := pgtemp.Load(ctx, savepoint, []key{{2}})
		if err != nil {
			return err
		}
		defer inner.Release()
		if err := savepoint.Rollback(ctx); err != nil {
			return err
		}

		var lost *pgtemp.LostError
		if _, err := total(ctx, conn, inner.SQL()); !errors.As(err, &lost) {
			return fmt.Errorf("the inner lease should be lost: %w", err)
		}
		sum, err := total(ctx, conn, outer.SQL())
		fmt.Printf("  the inner lease is refused: %s\n  the outer one still costs %d\n", lost.Cause, sum)
		return err
	})
}

func heal(ctx context.Context, conn *pgtemp.Conn) error {
	fmt.Println("Healing")
	// Sent on the connection underneath, so that pgtemp does not see it.
	if _, err := conn.Conn().Exec(ctx, "DISCARD TEMP"); err != nil {
		return err
	}
	sum, err := price(ctx, conn, []key{{5}})
	fmt.Printf("  every idle table was dropped; the next lease costs %d; incidents healed: %d\n", sum, conn.Stats().Heals)
	return err
}

func restart(ctx context.Context, conn *pgtemp.Conn) error {
	fmt.Println("Restart")
	t, err := pgtemp.Load(ctx, conn, []key{{6}, {7}})
	if err != nil {
		return err
	}
	defer t.Release()
	before := conn.Conn().PgConn().PID()
	if err := conn.Restart(ctx); err != nil {
		return err
	}
	sum, err := total(ctx, conn, t.SQL())
	fmt.Printf("  new backend: %t; the same lease costs %d\n", conn.Conn().PgConn().PID() != before, sum)
	return err
}

func compare(ctx context.Context, conn *pgtemp.Conn) error {
	const cycles = 300
	keys := []key{{1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}, {9}, {10}}
	raw := conn.Conn()
	createDrop := func(tx pgx.Tx) error {
		_, createErr := tx.Exec(ctx, "CREATE TEMP TABLE keys (id int8)")
		_, copyErr := tx.CopyFrom(ctx, pgx.Identifier{"keys"}, []string{"id"},
			pgx.CopyFromSlice(len(keys), func(i int) ([]any, error) { return []any{keys[i].ID}, nil }))
		_, analyzeErr := tx.Exec(ctx, "ANALYZE keys")
		queryErr := tx.QueryRow(ctx, "SELECT sum(price) FROM keys JOIN items USING (id)").Scan(new(int64))
		_, dropErr := tx.Exec(ctx, "DROP TABLE keys")
		return errors.Join(createErr, copyErr, analyzeErr, queryErr, dropErr)
	}

	var ours, theirs time.Duration
	for range cycles / 50 {
		start := time.Now()
		for range 50 {
			if _, err := price(ctx, conn, keys); err != nil {
				return err
			}
		}
		middle := time.Now()
		for range 50 {
			if err := pgx.BeginFunc(ctx, raw, createDrop); err != nil {
				return err
			}
		}
		ours, theirs = ours+middle.Sub(start), theirs+time.Since(middle)
	}
	fmt.Printf("Load 10 rows, join, give back (mean of %d)\n  CREATE and DROP  %5d µs\n  pgtemp           %5d µs, %.1f times as fast\n",
		cycles, theirs.Microseconds()/cycles, ours.Microseconds()/cycles, float64(theirs)/float64(ours))
	return nil
}
