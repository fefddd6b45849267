package torture_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// client is one connection with a pool of temp tables.
type client interface {
	querier
	Begin(ctx context.Context) (pgx.Tx, error)
	Restart(ctx context.Context) error
	Close(ctx context.Context) error
	take(ids []int64) (name string, release func(), err error)
}

type ours struct{ *pgtemp.Conn }

func openOurs(url string) (client, error) {
	conn, err := pgtemp.Connect(ctx, url)
	return ours{conn}, err
}

func (c ours) take(ids []int64) (string, func(), error) {
	table, err := pgtemp.Load(ctx, c.Conn, ids)
	if err != nil {
		return "", nil, err
	}
	return table.SQL(), table.Release, nil
}

// naive is the pool that people write first: a counter and a free list.
type naive struct {
	*pgx.Conn
	mu   sync.Mutex
	made int
	free []string
}

func openNaive(url string) (client, error) {
	conn, err := pgx.Connect(ctx, url)
	return &naive{Conn: conn}, err
}

func (c *naive) Restart(ctx context.Context) (err error) {
	c.Close(ctx)
	c.Conn, err = pgx.ConnectConfig(ctx, c.Config())
	return err
}

func (c *naive) take(ids []int64) (name string, release func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	setUp := "DELETE FROM %s"
	if n := len(c.free); n > 0 {
		name, c.free = c.free[n-1], c.free[:n-1]
	} else {
		c.made++
		name, setUp = fmt.Sprint("t_", c.made), "CREATE TEMP TABLE %s (value int8)"
	}
	_, err = c.Exec(ctx, fmt.Sprintf(setUp, name))
	if err == nil {
		_, err = c.Exec(ctx, "INSERT INTO "+name+" SELECT unnest($1::int8[])", ids)
	}
	return name, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.free = append(c.free, name)
	}, err
}

// faults says which of the incident's ingredients are in play.
type faults struct{ rollbacks, doubleReleases, restarts, drops bool }

// incident counts what went wrong.
type incident struct {
	faults
	leases, deadNames, foreignRows, otherErrors atomic.Int64
	firstError                                  atomic.Error
}

func (in *incident) note(err error) {
	var pgErr *pgconn.PgError
	switch {
	case err == nil:
		return
	case errors.As(err, &pgErr) && pgErr.Code == "42P01":
		in.deadNames.Inc()
	default:
		in.otherErrors.Inc()
	}
	in.firstError.CompareAndSwap(nil, err)
}

// request holds three leases at once, the last in a savepoint, and then reads them all.
func (in *incident) request(c client, random *rand.Rand) error {
	tx, err := c.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	var checks []func() error
	var inner pgx.Tx
	for i := range 3 {
		if i == 2 {
			inner, err = tx.Begin(ctx)
			if err != nil {
				return err
			}
		}
		ids := series(random.Int64N(1<<60), 1+random.IntN(10))
		name, release, err := c.take(ids)
		if err != nil {
			return err
		}
		in.leases.Inc()
		defer func() {
			release()
			if in.doubleReleases && random.IntN(4) == 0 {
				time.AfterFunc(time.Duration(random.IntN(20_000))*time.Microsecond, release)
			}
		}()
		checks = append(checks, func() error {
			got, err := list[int64](tx, "SELECT value FROM "+name+" ORDER BY 1")
			if err == nil && !slices.Equal(ids, got) {
				in.foreignRows.Inc()
			}
			return err
		})
	}
	if err := checks[2](); err != nil {
		return err
	}
	end := inner.Commit
	if in.rollbacks && random.IntN(2) == 0 {
		end = inner.Rollback
	}
	if err := errors.Join(end(ctx), checks[0](), checks[1]()); err != nil || in.rollbacks && random.IntN(3) == 0 {
		return err
	}
	return tx.Commit(ctx)
}

// round has every client serve a few requests, all at the same time.
func (in *incident) round(clients []client, number int) {
	var all sync.WaitGroup
	for i, c := range clients {
		all.Go(func() {
			random := rand.New(rand.NewPCG(uint64(number), uint64(i)))
			if in.restarts && (i+number)%20 == 0 {
				in.note(c.Restart(ctx))
			}
			for range 3 {
				in.note(in.request(c, random))
			}
			if in.drops && random.IntN(5) == 0 {
				names, err := list[string](c, tempTablesSQL)
				in.note(err)
				if len(names) > 0 {
					_, err = list[int](c, hidden("DROP TABLE pg_temp."+names[random.IntN(len(names))]))
					in.note(err)
				}
			}
		})
	}
	all.Wait()
}

func connectAll(t *testing.T, url string, n int, open func(string) (client, error)) []client {
	t.Helper()
	clients := make([]client, n)
	for i := range clients {
		c, err := open(url)
		require.NoError(t, err)
		t.Cleanup(func() { c.Close(ctx) })
		clients[i] = c
	}
	return clients
}

// footprint is what must level off.
type footprint struct{ Tables, TableBytes, CatalogRows, CatalogBytes, HeapBytes int64 }

func measure(t *testing.T, c client) footprint {
	t.Helper()
	f := must[footprint](t, c, `SELECT ROW(count(*), sum(pg_total_relation_size(oid))::int8, (SELECT count(*) FROM pg_attribute),
		pg_total_relation_size('pg_attribute') + pg_total_relation_size('pg_class'), 0::int8) FROM pg_class WHERE relpersistence = 't'`)[0]
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	f.HeapBytes = int64(memory.HeapAlloc)
	return f
}

func TestIncidentReplayed(t *testing.T) {
	connections := pgtest.ShortOrSoak(60, 270)
	url := pgtest.Own(pgtest.NewServer("max_connections=400"))(t).URL()
	clients := connectAll(t, url, connections, openOurs)
	in := incident{faults: faults{true, true, true, true}}
	var marks []footprint
	start, rounds := time.Now(), 0
	for mark := range 4 {
		for rounds < (mark+1)*2 || pgtest.Soak() && time.Since(start) < time.Duration(mark+1)*150*time.Second {
			in.round(clients, rounds)
			rounds++
		}
		marks = append(marks, measure(t, clients[0]))
		t.Logf("after %v, %d rounds, %d leases: %+v", time.Since(start).Round(time.Second), rounds, in.leases.Load(), marks[mark])
	}
	require.NoError(t, in.firstError.Load())
	require.Zero(t, in.foreignRows.Load())
	require.EqualValues(t, rounds*connections*9, in.leases.Load())

	early, last := marks[1], marks[3]
	require.LessOrEqual(t, last.Tables, int64(4*connections))
	require.Less(t, last.TableBytes, int64(connections*128<<10))
	require.Less(t, last.CatalogRows, early.CatalogRows*5/4)
	if pgtest.Soak() { // caches and the catalog's free space take longer than the short form to fill
		require.Less(t, last.HeapBytes, early.HeapBytes*5/4)
		require.Less(t, last.CatalogBytes, early.CatalogBytes*3/2)
	}
}

func TestHarnessCatchesANaivePool(t *testing.T) {
	url := pgtest.URL(t)
	for name, f := range map[string]faults{
		"no fault": {}, "rollbacks": {rollbacks: true}, "double releases": {doubleReleases: true}, "restarts": {restarts: true}, "drops": {drops: true},
	} {
		t.Run(name, func(t *testing.T) {
			clients, in := connectAll(t, url, 10, openNaive), incident{faults: f}
			for round := range 20 {
				in.round(clients, round)
			}
			t.Logf("%d leases, %d dead names, %d with foreign rows", in.leases.Load(), in.deadNames.Load(), in.foreignRows.Load())
			require.Equal(t, f.doubleReleases, in.foreignRows.Load() > 0)
			require.Equal(t, f.rollbacks || f.restarts || f.drops, in.deadNames.Load() > 0)
		})
	}
}
