package bench_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/bench"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	ctx    = context.Background()
	seeded = sync.OnceValue(func() error { return bench.Seed(ctx, os.Getenv("DATABASE_URL")) })
)

func url(tb testing.TB) string {
	tb.Helper()
	require.NoError(tb, seeded())
	return os.Getenv("DATABASE_URL")
}

func TestEveryContenderGetsTheRightAnswer(t *testing.T) {
	for _, c := range []bench.Case{
		bench.Cycle(10), bench.Keys(10), bench.Report(10), bench.OtherWays(10), bench.LoadAlone(10), bench.RolledBack(10),
		bench.Upsert(10), bench.TenInTransaction(), bench.DatabaseSQL(10), bench.Passthrough(), bench.Heal(),
	} {
		t.Run(c.Name, func(t *testing.T) {
			timings, err := c.Compare(ctx, url(t), 1, time.Millisecond)
			require.NoError(t, err)
			require.Len(t, timings, len(c.Contenders))
		})
	}
}

func run(b *testing.B, cases ...bench.Case) {
	b.Helper()
	for _, c := range cases {
		for _, contender := range c.Contenders {
			b.Run(c.Name+"/"+contender.Name, func(b *testing.B) {
				r, err := contender.Open(ctx, url(b))
				require.NoError(b, err)
				defer r.Close()
				require.NoError(b, r.Warm(ctx, c.Workers))
				b.ReportAllocs()
				b.ResetTimer()
				_, elapsed, err := r.Turn(ctx, c.Workers, func(done int, _ time.Duration) bool { return done >= b.N })
				require.NoError(b, err)
				b.ReportMetric(float64(elapsed)/float64(b.N), "ns/op")
			})
		}
	}
}

func BenchmarkCycle(b *testing.B) {
	for _, size := range bench.Sizes {
		run(b, bench.Cycle(size))
	}
	run(b, bench.Delayed(10), bench.TenInTransaction(), bench.RolledBack(10), bench.FirstUse(), bench.Concurrent(false), bench.Concurrent(true))
	run(b, bench.OnFastStorage(100_000), bench.LoadAlone(100_000))
}

func BenchmarkOtherLoads(b *testing.B) {
	for _, size := range []int{10, 1000} {
		run(b, bench.Keys(size), bench.Report(size), bench.OtherWays(size), bench.DatabaseSQL(size))
	}
}

func BenchmarkUpsert(b *testing.B) {
	for _, size := range bench.Sizes {
		run(b, bench.Upsert(size))
	}
}

func BenchmarkWide(b *testing.B)    { run(b, bench.Wide()...) }
func BenchmarkWrapper(b *testing.B) { run(b, bench.Passthrough()) }
func BenchmarkHeal(b *testing.B)    { run(b, bench.Heal()) }
func BenchmarkRestart(b *testing.B) { run(b, bench.Move()) }

func BenchmarkHandOut(b *testing.B) {
	for _, tables := range []int{10, 10_000} {
		b.Run(fmt.Sprint("tables=", tables), func(b *testing.B) {
			cycle, err := bench.HandOut(tables)
			for b.Loop() && err == nil {
				err = cycle()
			}
			require.NoError(b, err)
		})
	}
}

func BenchmarkStream(b *testing.B) {
	conn, err := pgtemp.Connect(ctx, os.Getenv("DATABASE_URL"))
	require.NoError(b, err)
	defer conn.Close(ctx)
	for b.Loop() {
		peak, err := bench.PeakHeap(func() error {
			t, err := bench.Stream(ctx, conn, 10_000_000)
			if err == nil {
				t.Release()
			}
			return err
		})
		require.NoError(b, err)
		b.ReportMetric(float64(peak)/(1<<20), "peak-MB")
	}
}

// BenchmarkHelpers runs each helper, with 10 rows, on each kind of handle.
func BenchmarkHelpers(b *testing.B) {
	type item struct {
		ID    int64
		Price int32
	}
	var rows []item
	for id := range int64(10) {
		rows = append(rows, item{id + 1, int32(id + 1)})
	}
	join := func(from string) string { return "SELECT count(*) FROM " + from + " k JOIN few_items USING (id)" }
	measure := func(b *testing.B, with, query func(count *int) error, upsert func() (pgtemp.UpsertResult, error)) {
		for i, helper := range []func(*int) error{with, query, func(count *int) error {
			result, err := upsert()
			*count = int(result.Updated)
			return err
		}} {
			b.Run([]string{"With", "Query", "Upsert"}[i], func(b *testing.B) {
				b.ReportAllocs()
				for count := 0; b.Loop(); count = 0 {
					if err := helper(&count); err != nil || count != len(rows) {
						b.Fatal(count, err)
					}
				}
			})
		}
	}

	pool, err := pgxpool.New(ctx, url(b))
	require.NoError(b, err)
	defer pool.Close()
	borrowed, err := pool.Acquire(ctx)
	require.NoError(b, err)
	defer borrowed.Release()
	onPgx := func(name string, db pgtemp.DB) {
		b.Run(name, func(b *testing.B) {
			measure(b, func(count *int) error {
				return pgtemp.With(ctx, db, rows, func(tx pgx.Tx, t *pgtemp.Table) error { return tx.QueryRow(ctx, join(t.SQL())).Scan(count) })
			}, func(count *int) (err error) {
				result, _ := pgtemp.Query(ctx, db, rows, join(pgtemp.Input))
				*count, err = pgx.CollectOneRow(result, pgx.RowTo[int])
				return err
			}, func() (pgtemp.UpsertResult, error) { return pgtemp.Upsert(ctx, db, "few_items", rows) })
		})
	}
	onPgx("pgxpool.Pool", pool)
	onPgx("pgxpool.Conn", borrowed)
	onPgx("pgx.Conn", borrowed.Conn())
	onPgx("pgtemp.Conn", pgtemp.Wrap(borrowed.Conn()))
	require.NoError(b, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { onPgx("pgx.Tx", tx); return nil }))

	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	conn, err := db.Conn(ctx)
	require.NoError(b, err)
	defer conn.Close()
	onSQL := func(name string, db pgtempsql.DB) {
		b.Run(name, func(b *testing.B) {
			measure(b, func(count *int) error {
				read := func(tx *sql.Tx, t *pgtemp.Table) error { return tx.QueryRowContext(ctx, join(t.SQL())).Scan(count) }
				if tx, ok := db.(*sql.Tx); ok {
					return pgtempsql.WithTx(ctx, tx, rows, func(t *pgtemp.Table) error { return read(tx, t) })
				}
				return pgtempsql.With(ctx, db.(pgtempsql.Beginner), rows, read)
			}, func(count *int) error {
				result, err := pgtempsql.Query(ctx, db, rows, join(pgtemp.Input))
				if err != nil {
					return err
				}
				defer result.Close()
				if !result.Next() {
					return result.Err()
				}
				return result.Scan(count)
			}, func() (pgtemp.UpsertResult, error) { return pgtempsql.Upsert(ctx, db, "few_items", rows) })
		})
	}
	onSQL("sql.DB", db)
	onSQL("sql.Conn", conn)
	tx, err := db.BeginTx(ctx, nil)
	require.NoError(b, err)
	defer tx.Rollback()
	onSQL("sql.Tx", tx)
}
