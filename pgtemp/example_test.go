package pgtemp_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// shop returns a pool on a database with a fresh table of items.
func shop() *pgxpool.Pool {
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	_, err = pool.Exec(ctx, `DROP TABLE IF EXISTS items; CREATE TABLE items (id int8 PRIMARY KEY, sku text UNIQUE, price numeric(8,2));
		INSERT INTO items VALUES (1, 'fig', 2), (2, 'pear', 3), (3, 'plum', 5)`)
	check(err)
	return pool
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleQuery() {
	pool := shop()
	defer pool.Close()

	type key struct {
		ID  int64
		SKU string
	}
	keys := []key{{1, "fig"}, {2, "not a pear"}, {3, "plum"}}
	rows, _ := pgtemp.Query(ctx, pool, keys,
		"SELECT sku FROM items JOIN "+pgtemp.Input+" k USING (id, sku) WHERE price < $1", 4)
	skus, err := pgx.CollectRows(rows, pgx.RowTo[string])
	fmt.Println(skus, err)
	// Output: [fig] <nil>
}

func ExampleUpsert() {
	pool := shop()
	defer pool.Close()

	type item struct {
		ID    int64
		SKU   string
		Price string // the column's type decides how it is read
	}
	items := []item{{1, "fig", "2.00"}, {2, "pear", "3.50"}, {4, "sloe", "1"}}
	result, err := pgtemp.Upsert(ctx, pool, "items", items, pgtemp.SkipUnchanged())
	fmt.Printf("%+v %v\n", result, err)
	// Output: {Inserted:1 Updated:1 Deleted:0 Skipped:1} <nil>
}

func ExampleUpsertSeq() {
	pool := shop()
	defer pool.Close()
	lines := strings.Lines("5\n6\n5\n")

	ids := func(yield func(int, error) bool) {
		for line := range lines {
			if !yield(strconv.Atoi(strings.TrimSpace(line))) {
				return
			}
		}
	}
	result, err := pgtemp.UpsertSeq(ctx, pool, "items", ids, pgtemp.Columns("id"), pgtemp.FirstWins())
	fmt.Printf("%+v %v\n", result, err)
	// Output: {Inserted:2 Updated:0 Deleted:0 Skipped:1} <nil>
}

func ExampleWith() {
	pool := shop()
	defer pool.Close()

	type change struct {
		SKU   string
		Price float64
	}
	changes := []change{{"fig", 2.5}, {"plum", 0}}
	err := pgtemp.With(ctx, pool, changes, func(tx pgx.Tx, t *pgtemp.Table) error {
		_, err := tx.Exec(ctx, "UPDATE items i SET price = c.price FROM "+t.SQL()+" c WHERE c.sku = i.sku")
		if err == nil {
			_, err = tx.Exec(ctx, "DELETE FROM items i USING "+t.SQL()+" c WHERE c.sku = i.sku AND c.price = 0")
		}
		return err
	}, pgtemp.Like("items"))
	check(err)

	rows, _ := pool.Query(ctx, "SELECT sku || ' ' || price FROM items ORDER BY id")
	fmt.Println(pgx.CollectRows(rows, pgx.RowTo[string]))
	// Output: [fig 2.50 pear 3.00] <nil>
}

func ExampleBeginTxFunc() {
	pool := shop()
	defer pool.Close()

	raise := func(tx pgx.Tx) error {
		t, err := pgtemp.Load(ctx, tx, []int64{1, 2}, pgtemp.As("id"))
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, "UPDATE items SET price = price + 1 WHERE id IN (SELECT id FROM "+t.SQL()+")")
		return err
	}
	var err error
	for range 5 {
		err = pgtemp.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.Serializable}, raise)
		var failure *pgconn.PgError
		if !errors.As(err, &failure) || failure.Code != pgerrcode.SerializationFailure {
			break
		}
	}
	check(err)

	rows, _ := pool.Query(ctx, "SELECT price::text FROM items ORDER BY id")
	fmt.Println(pgx.CollectRows(rows, pgx.RowTo[string]))
	// Output: [3.00 4.00 5.00] <nil>
}

func ExampleConn_Leases() {
	pool := shop()
	defer pool.Close()
	var forgotten *pgtemp.Table
	codeUnderTest := func(tx pgx.Tx) error {
		t, err := pgtemp.Load(ctx, tx, []int64{1}, pgtemp.As("id"), pgtemp.Owner("forgetful"))
		forgotten = t
		return err
	}

	conn, err := pgtemp.Acquire(ctx, pool)
	check(err)
	defer conn.Close(ctx) // rolls the transaction back
	tx, err := conn.Begin(ctx)
	check(err)

	check(codeUnderTest(tx))
	for _, lease := range conn.Leases() {
		fmt.Println("not released:", lease.Owner)
	}
	runtime.KeepAlive(forgotten) // or the collector could reclaim it first
	// Output: not released: forgetful
}

func ExampleAcquire() {
	pool := shop()
	defer pool.Close()

	conn, err := pgtemp.Acquire(ctx, pool)
	check(err)
	defer conn.Close(ctx) // back to the pool, with its tables empty

	wanted, err := pgtemp.Load(ctx, conn, []int64{1, 2, 3}, pgtemp.As("id"))
	check(err)
	defer wanted.Release()

	dear, err := pgtemp.LoadQuery(ctx, conn,
		"SELECT id, price FROM items JOIN "+wanted.SQL()+" USING (id) WHERE price > $1", []any{2}, pgtemp.PrimaryKey("id"))
	check(err)
	defer dear.Release()

	var total float64
	check(conn.QueryRow(ctx, "SELECT sum(price) FROM "+dear.SQL()).Scan(&total))
	fmt.Println(total)
	// Output: 8
}

func ExampleCreate() {
	conn, err := pgtemp.Connect(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer conn.Close(ctx)

	columns := []pgtemp.Column{{Name: "id", Type: "bigint"}, {Name: "tags", Type: "text[]"}}
	t, err := pgtemp.Create(ctx, conn, columns, pgtemp.Index("id"))
	check(err)
	defer t.Release()
	check(pgtemp.AppendFrom(ctx, t, pgx.CopyFromRows([][]any{{1, []string{"new"}}})))

	_, err = conn.Exec(ctx, "INSERT INTO "+t.SQL()+" SELECT generate_series(2, 1000)")
	check(err)
	check(t.Analyze(ctx)) // after SQL of your own

	var n int
	check(conn.QueryRow(ctx, "SELECT count(*) FROM "+t.SQL()).Scan(&n))
	fmt.Println(n)
	// Output: 1000
}

func ExampleRefill() {
	url, ids := os.Getenv("DATABASE_URL"), []int64{1, 2}

	conn, err := pgtemp.Connect(ctx, url, pgtemp.RestartAfter(time.Hour, 0))
	check(err)
	defer conn.Close(ctx)

	t, err := pgtemp.Load(ctx, conn, ids, pgtemp.As("id"), pgtemp.Refill(func(ctx context.Context, t *pgtemp.Table) error {
		return pgtemp.Append(ctx, t, ids)
	}))
	check(err)
	defer t.Release()

	_, err = conn.Exec(ctx, "SELECT pg_terminate_backend(pg_backend_pid())")
	if conn.IsClosed() {
		err = conn.Restart(ctx) // t has its rows again
	}
	check(err)

	var n int
	check(conn.QueryRow(ctx, "SELECT count(*) FROM "+t.SQL()).Scan(&n))
	fmt.Println(n)
	// Output: 2
}

func ExampleLostError() {
	conn, err := pgtemp.Connect(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer conn.Close(ctx)
	tx, err := conn.Begin(ctx)
	check(err)
	t, err := pgtemp.Load(ctx, tx, []int64{1}, pgtemp.Owner("billing"))
	check(err)
	defer t.Release()
	check(tx.Rollback(ctx))

	var lost *pgtemp.LostError
	if errors.As(t.Err(), &lost) {
		fmt.Println(lost.Owner+":", lost.Cause)
	}
	// Output: billing: a rollback undid its load
}

func ExampleGroup() {
	config, err := pgxpool.ParseConfig(os.Getenv("DATABASE_URL"))
	check(err)

	group := pgtemp.NewGroup(pgtemp.Logger(slog.Default()), pgtemp.MaxIdle(16))
	group.Configure(config)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	check(err)
	defer pool.Close()

	for range 3 {
		check(pgtemp.With(ctx, pool, []int64{1}, func(pgx.Tx, *pgtemp.Table) error { return nil }))
	}
	stats := group.Stats()
	fmt.Println(stats.Misses, stats.Hits, stats.Idle, len(group.Leases()))
	// Output: 1 2 1 0
}
