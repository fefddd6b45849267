package bench

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// More contenders' names.
const (
	Bare     = "pgx"
	Healed   = "healed"
	Reinsert = "reinsert"
)

// onConn makes a contender of a function that readies a runner on a connection.
func onConn(name string, ready func(ctx context.Context, conn *pgtemp.Conn, r *Runner) error) Contender {
	return Contender{name, func(ctx context.Context, url string) (*Runner, error) {
		conn, err := pgtemp.Connect(ctx, url)
		if err != nil {
			return nil, err
		}
		r := &Runner{closers: []func(){func() { conn.Close(ctx) }}}
		return r, ready(ctx, conn, r)
	}}
}

// Passthrough is a statement that uses no lease, with the wrapper and without. Both use
// one backend, because two differ by more than the wrapper costs.
func Passthrough() Case {
	const sql = "SELECT price FROM few_items WHERE id = $1"
	var shared *pgtemp.Conn
	return Case{Name: "statement without a lease", Contenders: []Contender{
		onConn(Ours, func(_ context.Context, conn *pgtemp.Conn, r *Runner) error {
			shared = conn
			r.Cycle = func(ctx context.Context, _, _ int) error { return conn.QueryRow(ctx, sql, 7).Scan(new(int32)) }
			return nil
		}),
		onConn(Bare, func(_ context.Context, conn *pgtemp.Conn, r *Runner) error {
			raw := conn.Conn()
			if shared != nil && !shared.IsClosed() {
				raw = shared.Conn()
			}
			r.Cycle = func(ctx context.Context, _, _ int) error { return raw.QueryRow(ctx, sql, 7).Scan(new(int32)) }
			return nil
		}),
	}}
}

// Heal is a 10-row hand-out on a warm table, and on one that was dropped unseen.
func Heal() Case {
	rows := intLines("", items).inputs(10)(0).rows
	contender := func(name string, before string) Contender {
		return onConn(name, func(_ context.Context, conn *pgtemp.Conn, r *Runner) error {
			r.Before = func(ctx context.Context) error {
				_, err := conn.Conn().Exec(ctx, before)
				return err
			}
			r.Cycle = func(ctx context.Context, _, _ int) error {
				t, err := pgtemp.Load(ctx, conn, rows)
				if err != nil {
					return err
				}
				defer t.Release()
				_, err = conn.Exec(ctx, "SELECT FROM "+t.SQL()+" LIMIT $1", 1) // a load that nothing uses is never sent
				return err
			}
			return nil
		})
	}
	return Case{Name: "hand-out", Contenders: []Contender{contender(Ours, ";"), contender(Healed, "DISCARD TEMP")}}
}

// Stream loads n rows that are never all in memory.
func Stream(ctx context.Context, conn *pgtemp.Conn, n int) (*pgtemp.Table, error) {
	rt := intLines("", items)
	return pgtemp.LoadSeq(ctx, conn, func(yield func(line[int64], error) bool) {
		for id := range int64(n) {
			if !yield(rt.row(id), nil) {
				return
			}
		}
	})
}

// Move carries a million rows to a new backend: by Restart, and by reading them out and
// inserting them again with a prepared statement, in batches of 10,000.
func Move() Case {
	contender := func(name string, move func(context.Context, *pgtemp.Conn, *pgtemp.Table) error) Contender {
		return onConn(name, func(ctx context.Context, conn *pgtemp.Conn, r *Runner) error {
			t, err := Stream(ctx, conn, items)
			r.Cycle = func(ctx context.Context, _, _ int) error { return move(ctx, conn, t) }
			return err
		})
	}
	return Case{Name: "move a million rows", Contenders: []Contender{
		contender(Ours, func(ctx context.Context, conn *pgtemp.Conn, t *pgtemp.Table) error {
			if err := conn.Restart(ctx); err != nil {
				return err
			}
			return countIs(conn.QueryRow(ctx, "SELECT count(*) FROM "+t.SQL()), items)
		}),
		contender(Reinsert, reinsert),
	}}
}

func countIs(row pgx.Row, want int) error {
	var got int
	if err := row.Scan(&got); err != nil || got == want {
		return err
	}
	return fmt.Errorf("got %d rows, want %d", got, want)
}

func reinsert(ctx context.Context, from *pgtemp.Conn, t *pgtemp.Table) error {
	to, err := pgx.Connect(ctx, from.Conn().Config().ConnString())
	if err != nil {
		return err
	}
	defer to.Close(ctx)
	if _, err := to.Exec(ctx, "CREATE TEMP TABLE moved (id int8, note text)"); err != nil {
		return err
	}
	var row line[int64]
	batch := new(pgx.Batch)
	rows, _ := from.Query(ctx, "TABLE "+t.SQL())
	_, err = pgx.ForEachRow(rows, []any{&row.ID, &row.Note}, func() error {
		batch.Queue("INSERT INTO moved VALUES ($1, $2)", row.ID, row.Note)
		if batch.Len() < 10_000 {
			return nil
		}
		full := batch
		batch = new(pgx.Batch)
		return to.SendBatch(ctx, full).Close()
	})
	if err == nil {
		_, err = to.Exec(ctx, "ANALYZE moved")
	}
	if err != nil {
		return err
	}
	return countIs(to.QueryRow(ctx, "SELECT count(*) FROM moved"), items)
}

// PeakHeap returns the most that the heap grew while fn ran, garbage included.
func PeakHeap(fn func() error) (uint64, error) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	read := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	base := read()
	peak := base
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for tick := time.Tick(time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
				peak = max(peak, read())
			}
		}
	})
	err := fn()
	close(done)
	watcher.Wait()
	return peak - base, err
}

// WAL returns the bytes of WAL for each cycle of a contender, over enough to include its resets.
// The position is the whole server's, so the median pass leaves out checkpoints and autovacuum.
func WAL(ctx context.Context, url string, contender Contender) (float64, error) {
	const cycles, passes = 5000, 5
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	r, err := contender.Open(ctx, url)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	var position [1 + passes]float64
	for i := range position { // the first pass warms up, and writes the full-page images
		if _, _, err := r.Turn(ctx, 1, func(done int, _ time.Duration) bool { return done == cycles }); err != nil {
			return 0, err
		}
		if err := conn.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn() - '0/0'").Scan(&position[i]); err != nil {
			return 0, err
		}
	}
	written := make([]float64, passes)
	for i := range written {
		written[i] = position[i+1] - position[i]
	}
	slices.Sort(written)
	return written[passes/2] / cycles, nil
}

// HandOut returns a function that takes and returns a lease in a pool of n idle tables,
// half of them of its shape. It sends nothing.
func HandOut(n int) (func() error, error) {
	p := pool.New[struct{}, struct{}](pool.Limits{MaxLeases: n, MaxIdle: n, IdleTimeout: time.Hour})
	shape := func(i int) *pool.Shape { return &pool.Shape{Columns: []pool.Column{{Name: fmt.Sprint("c", i*(i%2))}}} }
	for i := range n {
		if _, err := p.Add(shape(i)); err != nil {
			return nil, err
		}
	}
	wanted := shape(0)
	return func() error {
		l, err := p.Acquire(wanted, pool.Owner{}, struct{}{})
		if err == nil {
			l.Release()
		}
		return err
	}, nil
}
