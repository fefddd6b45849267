package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gopgtemp/go-pgtemp/bench"
	"github.com/gopgtemp/go-pgtemp/bench/report/orm"
)

const roundLength = 150 * time.Millisecond

// sized gives slow cases fewer rounds.
func (r *report) sized(c bench.Case, size int) timings {
	switch {
	case size >= 1_000_000:
		return r.compare(c, 3, roundLength)
	case size >= 100_000:
		return r.compare(c, 5, roundLength)
	}
	return r.compare(c, 9, roundLength)
}

// cycleTable returns the timings for each size.
func (r *report) cycleTable(sizes []int) map[int]timings {
	names := append(slices.Clone(bench.Ordinary), bench.Pipelined, bench.Unnest, bench.Ours, bench.OursWith, bench.OursQuery)
	r.table("Load, join, release on "+r.version, "Rows", "1 create-drop", "2 on-commit-drop", "3 delete-rows", "4 lsfusion-sql",
		"5 pipelined", "floor", "`Load`", "`With`", "`Query`", "`Load` against best", "against 5")
	all := make(map[int]timings)
	product := 1.0
	for i, size := range sizes {
		t := r.sized(bench.Cycle(size), size)
		all[size] = t
		lead := t.speedup(bench.Ours, t.best())
		r.row(slices.Concat([]string{count(size)}, t.times(names...), []string{times(lead), times(t.speedup(bench.Ours, bench.Pipelined))})...)
		if i < meanSizes {
			product *= lead
		}
	}
	fmt.Fprintf(&r.text, "\nGeometric mean of `Load` against best, 10 to 100,000 rows: %s.\n", times(math.Pow(product, 1.0/meanSizes)))
	return all
}

// meanSizes is the number of bench.Sizes that the mean covers.
const meanSizes = 5

func (r *report) cycles() {
	all := r.cycleTable(bench.Sizes)
	for _, size := range []int{10, 1000, 100_000} {
		r.addJob("Join to "+count(size)+" rows", all[size], all[size].best())
	}
}

func (r *report) olderServer() { r.cycleTable(bench.Sizes[:meanSizes]) }

func (r *report) keySets() {
	r.table("Key sets: one `bigint` column", "Keys", "Best rival", "Its time", "floor", "`Load`", "`With`", "`Query`", "`Load` against best", "`With` against best")
	for _, size := range []int{10, 100, 1000} {
		t := r.sized(bench.Keys(size), size)
		best := t.best()
		r.row(slices.Concat([]string{count(size), best}, t.times(best, bench.Unnest, bench.Ours, bench.OursWith, bench.OursQuery),
			[]string{times(t.speedup(bench.Ours, best)), times(t.speedup(bench.OursWith, best))})...)
		if size == 10 {
			r.addJob("Join to 10 keys", t, best)
		}
	}
}

func (r *report) largeLoads() {
	r.versusTable("Large loads")
	for _, size := range []int{10_000, 100_000} {
		t := r.sized(bench.OnFastStorage(size), size)
		r.versus(count(size)+" rows, `random_page_cost` 1.1", t, bench.Ours, t.best())
		t = r.sized(bench.LoadAlone(size), size)
		r.versus(count(size)+" rows, with no join", t, bench.Ours, t.best())
	}
}

func (r *report) otherLoads() {
	r.versusTable("Reports, and other ways to fill a lease")
	for _, size := range []int{10, 1000} {
		t := r.sized(bench.Report(size), size)
		name := "Report of three steps, " + count(size) + " rows"
		r.versus(name, t, bench.Ours, t.best())
		r.addJob(name, t, t.best())
	}
	for _, size := range []int{10, 1000} {
		t := r.compare(bench.OtherWays(size), 5, roundLength)
		for _, way := range []string{bench.OursSeq, bench.OursFrom, bench.OursAppend, bench.OursNamed} {
			r.versus(way+", "+count(size)+" rows", t, way, t.best())
		}
	}
}

func (r *report) connections() {
	r.versusTable("Transactions, concurrency and delay")
	t := r.sized(bench.TenInTransaction(), 10)
	r.versus("Ten 10-row cycles in one transaction", t, bench.Ours, t.best())
	for _, size := range []int{10, 1000} {
		t = r.sized(bench.RolledBack(size), size)
		r.versus("Always rolled back, "+count(size)+" rows", t, bench.Ours, t.best())
	}
	t = r.sized(bench.FirstUse(), 10)
	r.versus("A connection's first lease", t, bench.Ours, t.best())
	r.addJob("A connection's first lease", t, t.best())

	t = r.compare(bench.Concurrent(false), 3, time.Second)
	r.versus("64 connections, 10 rows", t, bench.Ours, t.best())
	r.row("The same, 99th percentile", t.best(), duration(t[t.best()].P99), duration(t[bench.Ours].P99), "")
	t = r.compare(bench.Concurrent(true), 3, time.Second)
	r.versus("64 in a pgxpool, `Acquire` and `Load`", t, bench.Ours, t.best())
	r.versus("64 in a pgxpool, `With`", t, bench.OursWith, t.best())
	for _, size := range []int{10, 1000} {
		t = r.compare(bench.Delayed(size), 5, roundLength)
		name := "1 ms of delay, " + count(size) + " rows"
		r.versus(name, t, bench.Ours, t.best())
		r.versus(name, t, bench.Ours, bench.Pipelined)
	}
	r.versus("Restart with a million rows", r.compare(bench.Move(), 3, roundLength), bench.Ours, bench.Reinsert)
	r.versus("A statement with no lease", r.compare(bench.Passthrough(), 101, 30*time.Millisecond), bench.Ours, bench.Bare)
}

func (r *report) orms() {
	r.versusTable("ORMs and `database/sql`")
	for _, c := range orm.Cases() {
		t := r.compare(c, 21, 60*time.Millisecond)
		r.versus(label(c), t, bench.Ours, orm.Stdlib)
		if strings.HasPrefix(c.Name, "GORM") && strings.Contains(c.Name, "rows=") {
			r.addJob(label(c), t, orm.Stdlib)
		}
	}
	for _, c := range orm.ModelCases() {
		t := r.compare(c, 5, roundLength)
		r.row(label(c), "the ORM's own", duration(t[orm.Stdlib].Cycle), duration(t[bench.Ours].Cycle), times(t.speedup(bench.Ours, orm.Stdlib)))
	}
	for _, size := range []int{10, 1000} {
		t := r.sized(bench.DatabaseSQL(size), size)
		r.versus("`pgtempsql.With` on the driver, "+count(size)+" rows", t, bench.Ours, t.best())
		r.versus("`pgtempsql.With` on `stdlib`, "+count(size)+" rows", t, bench.OursOnStdlib, t.best())
	}
}

func (r *report) wide() {
	r.table("Other rows", "Case", "Best rival", "Its time", "`Load`", "Ratio", "floor", "`Query`")
	for _, c := range bench.Wide() {
		t := r.compare(c, 3, 100*time.Millisecond)
		r.row(slices.Concat([]string{label(c), t.best()}, t.times(t.best(), bench.Ours),
			[]string{times(t.speedup(bench.Ours, t.best()))}, t.times(bench.Unnest, bench.OursQuery))...)
	}
}
