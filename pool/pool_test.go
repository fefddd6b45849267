package pool_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/gopgtemp/go-pgtemp/pool"
)

type (
	none  = struct{}
	lease = pool.Lease[none, none]
)

func newPool() *pool.Pool[none, none] {
	return pool.New[none, none](pool.Limits{MaxLeases: 20_000, MaxIdle: 20_000, IdleTimeout: time.Hour})
}

func shape(column string) *pool.Shape {
	return &pool.Shape{Columns: []pool.Column{{Name: column, Type: "int8", OID: 20}}}
}

func acquire(tb testing.TB, p *pool.Pool[none, none], s *pool.Shape) *lease {
	tb.Helper()
	l, err := p.Acquire(s, pool.Owner{Label: "tester"}, none{})
	require.NoError(tb, err)
	return l
}

func TestEveryPartOfAShapeChangesItsName(t *testing.T) {
	names := map[string]bool{acquire(t, newPool(), shape("a")).Table().Name(): true}
	for i, change := range []func(*pool.Shape){
		func(s *pool.Shape) { s.Columns[0].Name = "b" },
		func(s *pool.Shape) { s.Columns[0].Type = "int4" },
		func(s *pool.Shape) { s.Columns[0].OID++ },
		func(s *pool.Shape) { s.Columns[0].Collation.Name = "ucs_basic" },
		func(s *pool.Shape) { s.Columns[0].Collation.OID++ },
		func(s *pool.Shape) { s.Key = []string{"a"} },
		func(s *pool.Shape) { s.Indexes = [][]string{{"a"}} },
		func(s *pool.Shape) { s.Class++ },
		func(s *pool.Shape) { s.Backend++ },
		func(s *pool.Shape) { s.DropOnCommit = true },
	} {
		s := shape("a")
		change(s)
		names[acquire(t, newPool(), s).Table().Name()] = true
		require.Len(t, names, i+2)
	}
	require.True(t, names[acquire(t, newPool(), shape("a")).Table().Name()], "equal shapes agree across pools")
}

func TestParseName(t *testing.T) {
	l := acquire(t, newPool(), shape("a"))
	name := l.Table().Name()
	for identifier, want := range map[string]uint64{name: 0, l.Name(): l.ID(), name + "_pkey": 0, name + "_l99999999999999999999999": 0} {
		table, id, ok := pool.ParseName(identifier)
		require.True(t, ok && table == name && id == want, identifier)
	}
	for _, other := range []string{"t_0", "t_1_l1", "x" + name, name + "x", name[:22], ""} {
		_, _, ok := pool.ParseName(other)
		require.False(t, ok, other)
	}
}

func TestClassesStepByFour(t *testing.T) {
	for rows, want := range map[int]pool.Class{0: pool.Unsized, 1: 1, 16: 1, 17: 2, 64: 2, 65: 3, pool.SmallRows: 5, pool.SmallRows + 1: pool.Large} {
		require.Equal(t, want, pool.ClassOf(rows), rows)
	}
}

func TestOnlyOneOfManyReleasesAndRemovalsCounts(t *testing.T) {
	p := newPool()
	for range 200 {
		l := acquire(t, p, shape("a"))
		var releases, removals atomic.Int32
		var racers sync.WaitGroup
		for range 4 {
			racers.Go(func() {
				if l.Release() {
					releases.Inc()
				}
				if l.Table().Remove() {
					removals.Inc()
				}
			})
		}
		racers.Wait()
		require.Equal(t, [2]int32{1, 1}, [2]int32{releases.Load(), removals.Load()})
	}
	held, idle := p.Count()
	require.Zero(t, held+idle)
}

func TestRetiredNameIsNeverUsedAgain(t *testing.T) {
	p, seen := newPool(), make(map[string]bool)
	for range 5 {
		l := acquire(t, p, shape("a"))
		table := l.Table()
		require.False(t, seen[table.Name()])
		seen[table.Name()] = true
		table.Retire()
		require.NoError(t, l.Err())
		l.Release()
		require.Equal(t, pool.Retired, table.State())
		require.True(t, p.HasSurplus())
		table.Remove()
	}
	require.False(t, p.HasSurplus())
}

func TestLostLeaseHoldsItsTableUntilVacated(t *testing.T) {
	p, cause := newPool(), errors.New("gone")
	l := acquire(t, p, shape("a"))
	require.True(t, l.Lose(cause))
	require.False(t, l.Lose(errors.New("again")))
	require.ErrorIs(t, l.Err(), pool.ErrLost)
	require.ErrorIs(t, l.Err(), cause)
	require.NotSame(t, l.Table(), acquire(t, p, shape("a")).Table())

	l.Vacate()
	next, name := acquire(t, p, shape("a")), l.Name()
	require.Same(t, l.Table(), next.Table())
	require.NoError(t, l.Renew(shape("a")))
	require.Equal(t, name, l.Name())
	require.True(t, l.Live() && l.Release())
	require.Same(t, next, next.Table().Lease())
	require.ErrorIs(t, l.Renew(shape("a")), pool.ErrReleased)
}

func TestEndedLeasesAreRememberedForAWhile(t *testing.T) {
	p := newPool()
	first := acquire(t, p, shape("a"))
	first.Release()
	_, err := p.Lease(first.ID())
	require.ErrorContains(t, err, "tester")
	for range 1000 {
		acquire(t, p, shape("a")).Release()
	}
	_, err = p.Lease(first.ID())
	require.ErrorIs(t, err, pool.ErrReleased)
	require.ErrorContains(t, err, "long ago")
}

func TestEvictTakesTheOldestAndTheExpired(t *testing.T) {
	p := pool.New[none, none](pool.Limits{MaxLeases: 9, MaxIdle: 2, IdleTimeout: time.Hour})
	leases := []*lease{acquire(t, p, shape("a")), acquire(t, p, shape("b")), acquire(t, p, shape("a")), acquire(t, p, shape("c"))}
	for _, i := range []int{2, 0, 1} {
		leases[i].Release()
	}
	next := p.Evict(time.Now())
	require.Equal(t, []*pool.Table[none, none]{leases[2].Table()}, p.Tables(pool.Retired))
	p.Evict(next)
	require.Equal(t, []*pool.Table[none, none]{leases[1].Table()}, p.Tables(pool.Idle))
	require.True(t, leases[3].Live())
}

func Example() {
	tables := pool.New[bool, struct{}](pool.Limits{MaxLeases: 10, MaxIdle: 10, IdleTimeout: time.Minute})
	keys := &pool.Shape{Columns: []pool.Column{{Name: "id", Type: "bigint"}}}
	for range 2 {
		l, _ := tables.Acquire(keys, pool.Owner{Label: "report"}, struct{}{})
		if created := &l.Table().Data; !*created {
			fmt.Println("CREATE, then fill")
			*created = true
		} else {
			fmt.Println("DELETE, then fill")
		}
		fmt.Println(l.Release(), l.Release())
	}
	// Output:
	// CREATE, then fill
	// true false
	// DELETE, then fill
	// true false
}
