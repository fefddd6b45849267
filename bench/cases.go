package bench

import (
	"fmt"
	"time"
)

// Sizes are the row counts of the main cases.
var Sizes = []int{10, 100, 1000, 10_000, 100_000, 1_000_000}

func newJob[T any](rt *rowType[T], c conditions, sizes ...int) *job[T] {
	return &job[T]{rt, c, rt.inputs(sizes...)}
}

// Cycle loads rows, joins them to a million-row table and gives the table back, in every way.
func Cycle(size int) Case { return full(fmt.Sprintf("cycle/rows=%d", size), conditions{}, size) }

// OnFastStorage is Cycle with the random_page_cost that suits data in memory or on an SSD.
func OnFastStorage(size int) Case {
	j := newJob(intLines("items", items), conditions{pageCost: "1.1"}, size)
	return j.compare(fmt.Sprintf("random_page_cost=1.1/rows=%d", size), append(j.ordinary(), j.floor(), j.load(), j.query())...)
}

// Keys is Cycle for rows that have a bigint key and no other column.
func Keys(size int) Case {
	j := newJob(intKeys(), conditions{}, size)
	return j.compare(fmt.Sprintf("keys/rows=%d", size), append(j.ordinary(), j.floor(), j.load(), j.with(), j.query())...)
}

// LoadAlone is Cycle with a sum of the rows in place of the join.
func LoadAlone(size int) Case {
	return varied(fmt.Sprintf("load alone/rows=%d", size), intLines("items", items), conditions{noJoin: true}, size)
}

// RolledBack is Cycle in a transaction that always rolls back.
func RolledBack(size int) Case {
	return varied(fmt.Sprintf("always rolled back/rows=%d", size), intLines("items", items), conditions{leases: 1, rollBack: true}, size)
}

// FirstUse is the first 10-row cycle of a new connection.
func FirstUse() Case {
	return varied("first use of a connection/rows=10", intLines("items", items), conditions{cold: true}, 10)
}

// Delayed is Cycle with a millisecond added to each round trip.
func Delayed(size int) Case {
	return full(fmt.Sprintf("delayed/rows=%d", size), conditions{delay: time.Millisecond}, size)
}

func full(name string, c conditions, size int) Case {
	j := newJob(intLines("items", items), c, size)
	return j.compare(name, append(j.ordinary(), j.pipelined(), j.floor(), j.load(), j.with(), j.query())...)
}

// varied is a job for the ordinary rivals and Load, and for Query where that can do it.
func varied[T any](name string, rt *rowType[T], c conditions, sizes ...int) Case {
	j := newJob(rt, c, sizes...)
	methods := append(j.ordinary(), j.load())
	if rt.arrays != nil && (c == conditions{} || c == conditions{cold: true}) {
		methods = append(methods, j.floor(), j.query())
	}
	return j.compare(name, methods...)
}

// TenInTransaction is ten 10-row cycles in one transaction.
func TenInTransaction() Case {
	return varied("ten in a transaction", intLines("items", items), conditions{leases: 10}, 10)
}

// Concurrent is 10-row cycles on 64 connections, held by the workers or shared through a pgxpool.
func Concurrent(pooled bool) Case {
	j := newJob(intLines("items", items), conditions{workers: 64, pooled: pooled}, 10)
	if pooled {
		return j.compare("64 connections in a pgxpool", append(j.ordinary(), j.load(), j.with())...)
	}
	return j.compare("64 connections", append(j.ordinary(), j.load())...)
}

// Wide returns the cases that vary the rows and the table that they join.
func Wide() (cases []Case) {
	plain := intLines("items", items)
	for _, size := range []int{10, 1000, 20_000} {
		name := func(what string) string { return fmt.Sprintf("%s/rows=%d", what, size) }
		cases = append(cases,
			varied(name("primary key"), plain, conditions{primaryKey: true}, size),
			varied(name("30 columns"), wideLines(), conditions{}, size),
			varied(name("text keys"), textLines(), conditions{}, size),
			varied(name("uuid keys"), uuidLines(), conditions{}, size),
			varied(name("20,000-row table"), intLines("few_items", fewItems), conditions{}, size),
			varied(name("three queries"), plain, conditions{queries: 3}, size),
		)
	}
	return append(cases,
		varied("20,000-row table/rows=100", intLines("few_items", fewItems), conditions{}, 100),
		varied("sizes from 3 to 5000 in turn", plain, conditions{}, 10, 700, 3, 60, 5000, 25, 200, 8),
	)
}
