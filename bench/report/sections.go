package main

import (
	"fmt"
	"log"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopgtemp/go-pgtemp/bench"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

const roundLength = 180 * time.Millisecond

// sized gives slow cases fewer rounds.
func (r *report) sized(c bench.Case, size int) timings {
	if size >= 1_000_000 {
		return r.compare(c, 3, roundLength)
	}
	return r.compare(c, 9, roundLength)
}

// memory comes first, while the heap is small: the collector lets garbage grow with what is live.
func (r *report) memory() {
	conn, err := pgtemp.Connect(r.ctx, r.url)
	if err != nil {
		r.err = err
		return
	}
	defer conn.Close(r.ctx)
	log.Print(r.version, ": memory")
	var t *pgtemp.Table
	stream := func(n int) (err error) {
		if t != nil {
			t.Release()
		}
		t, err = bench.Stream(r.ctx, conn, n)
		return err
	}
	peak := func(fn func() error) float64 {
		var bytes uint64
		if r.err == nil {
			bytes, r.err = bench.PeakHeap(fn)
		}
		return float64(bytes) / (1 << 20)
	}
	r.peakMB[0] = peak(func() error { return stream(10_000_000) })
	peak(func() error { return stream(1_000_000) })
	r.peakMB[1] = peak(func() error { return conn.Restart(r.ctx) })
	if r.err == nil {
		r.err = t.Err()
	}
}

func (r *report) cycleTable(sizes []int) (all []timings) {
	names := append(slices.Clone(bench.Ordinary), bench.Pipelined, bench.Unnest, bench.Ours, bench.OursWith)
	r.table("Load, join, release on "+r.version, "Rows", "1 create-drop", "2 on-commit-drop", "3 delete-rows", "4 lsfusion-sql",
		"5 pipelined", "floor", "`Load`", "`With`", "`Load` against best", "against 5")
	for i, size := range sizes {
		t := r.sized(bench.Cycle(size), size)
		all = append(all, t)
		r.row(slices.Concat([]string{count(size)}, t.times(names...), []string{
			goal(t.speedup(bench.Ours, t.best()), []float64{5, 2.5, 1.5, 1, 1, 1}[i]),
			goal(t.speedup(bench.Ours, bench.Pipelined), []float64{2, .95, .95, .95, .95, .95}[i]),
		})...)
	}
	product := 1.0
	for _, t := range all[:5] {
		product *= t.speedup(bench.Ours, t.best())
	}
	fmt.Fprintf(&r.text, "\nGeometric mean against best, 10 to 100,000 rows: %s.\n", goal(math.Pow(product, 0.2), 2))
	return all
}

func (r *report) cycles() { r.main = r.cycleTable(bench.Sizes) }

func (r *report) olderServer() {
	r.cycleTable(bench.Sizes[:5])
	r.text.WriteString("\n")
}

func (r *report) queries() {
	r.table("`Query`, from the same runs", "Rows", "best", "floor", "`Query`", "against the faster")
	for i, t := range r.main {
		r.row(slices.Concat([]string{count(bench.Sizes[i])}, t.times(t.best(), bench.Unnest, bench.OursQuery),
			[]string{goal(t.speedup(bench.OursQuery, t.fastest(t.best(), bench.Unnest)), 0.91)})...)
	}
}

func (r *report) upserts() {
	r.table("`Upsert`", "Rows", "2 on-commit-drop", "`unnest` by hand", "`Upsert`", "against 2", "against the faster")
	for _, size := range bench.Sizes {
		t := r.sized(bench.Upsert(size), size)
		against := times(t.speedup(bench.Ours, bench.CommitDrop))
		if least, ok := map[int]float64{10: 5, 100: 3}[size]; ok {
			against = goal(t.speedup(bench.Ours, bench.CommitDrop), least)
		}
		r.row(slices.Concat([]string{count(size)}, t.times(bench.CommitDrop, bench.Unnest, bench.Ours),
			[]string{against, goal(t.speedup(bench.Ours, t.fastest(bench.CommitDrop, bench.Unnest)), 0.91)})...)
	}
}

func (r *report) targets() {
	r.table("Transactions, concurrency and delay", "Case", "Rival", "Its time", "pgtemp", "Ratio")
	row := func(name string, t timings, ours, rival string, least float64) {
		cells := t.times(rival, ours)
		if strings.HasPrefix(name, "64") {
			cells[0] += ", p99 " + duration(t[rival].P99)
			cells[1] += ", p99 " + duration(t[ours].P99)
		}
		r.row(name, rival, cells[0], cells[1], goal(t.speedup(ours, rival), least))
	}
	t := r.sized(bench.TenInTransaction(), 10)
	row("Ten 10-row cycles in one transaction", t, bench.Ours, t.best(), 2.5)
	t = r.compare(bench.Concurrent(false), 3, 1500*time.Millisecond)
	row("64 connections, 10 rows", t, bench.Ours, t.best(), 4)
	t = r.compare(bench.Concurrent(true), 3, 1500*time.Millisecond)
	row("64 in a pgxpool, `Acquire` and `Load`", t, bench.Ours, t.best(), 4)
	row("64 in a pgxpool, `With`", t, bench.OursWith, t.best(), 2.5)
	for _, size := range []int{10, 1000, 10_000} {
		t = r.compare(bench.Delayed(size), 5, roundLength)
		name := "1 ms of delay, " + count(size) + " rows"
		if size == 10 {
			row(name, t, bench.Ours, t.best(), 2)
		}
		row(name, t, bench.Ours, bench.Pipelined, 0.95)
	}
	row("Restart with a million rows", r.compare(bench.Move(), 3, roundLength), bench.Ours, bench.Reinsert, 3)
	row("A statement with no lease", r.compare(bench.Passthrough(), 101, 30*time.Millisecond), bench.Ours, bench.Bare, 0.98)
	r.costs()
}

func (r *report) costs() {
	r.table("Other costs", "What", "Measured", "Target")
	below := func(name, format string, value, most float64) {
		r.row(name, fmt.Sprintf(format, value), verdict(value <= most)+" "+fmt.Sprintf(format, most))
	}
	wal := make(map[string]float64)
	for _, contender := range bench.Cycle(10).Contenders {
		if name := contender.Name; r.err == nil && (name == bench.Ours || name == bench.DeleteRows) {
			wal[name], r.err = bench.WAL(r.ctx, r.url, contender)
		}
	}
	below("WAL for a warm 10-row cycle", "%.0f bytes", wal[bench.Ours], 75)
	below(fmt.Sprintf("The same, as a share of rival 3's %.0f bytes", wal[bench.DeleteRows]), "%.2f", wal[bench.Ours]/wal[bench.DeleteRows], 1.0/3)

	allocations := make(map[string]float64)
	for _, contender := range bench.Passthrough().Contenders {
		runner, err := contender.Open(r.ctx, r.url)
		if err != nil {
			r.err = err
			return
		}
		allocations[contender.Name] = testing.AllocsPerRun(1000, func() { r.err = runner.Cycle(r.ctx, 0, 0) })
		runner.Close()
	}
	below("Allocations that the wrapper adds to a statement", "%.0f", allocations[bench.Ours]-allocations[bench.Bare], 1)

	for _, tables := range []int{10, 10_000} {
		cycle, err := bench.HandOut(tables)
		result := testing.Benchmark(func(b *testing.B) {
			for b.Loop() && err == nil {
				err = cycle()
			}
		})
		if err != nil {
			r.err = err
		}
		below("Hand-out and return in `pool`, with "+count(tables)+" tables", "%.0f ns", float64(result.NsPerOp()), 200)
	}
	below("Client heap for streaming 10 million rows", "%.1f MB", r.peakMB[0], 32)
	below("Client heap for a restart with a million rows", "%.1f MB", r.peakMB[1], 32)
	t := r.compare(bench.Heal(), 5, roundLength)
	r.row("A 10-row hand-out whose table died, and a warm one", strings.Join(t.times(bench.Healed, bench.Ours), " and "), "")
}

func (r *report) wide() {
	r.table("Other rows and other ways of use", "Case", "Best rival", "Its time", "pgtemp", "Ratio", "floor", "`Query`")
	for _, c := range bench.Wide() {
		t := r.compare(c, 5, 100*time.Millisecond)
		name := strings.NewReplacer("/rows=", ", rows: ", "database_sql", "database/sql `With`").Replace(c.Name)
		r.row(slices.Concat([]string{name, t.best()}, t.times(t.best(), bench.Ours),
			[]string{times(t.speedup(bench.Ours, t.best()))}, t.times(bench.Unnest, bench.OursQuery))...)
	}
}
