package main

import "github.com/gopgtemp/go-pgtemp/bench"

func (r *report) writes() {
	r.table("Write verbs", "Case", "pgtemp", "Against `unnest`", "Against ordered `unnest`", "Against a batch", "Against rival 2")
	for _, size := range []int{10, 1000, 100_000} {
		for _, c := range bench.Writes(size) {
			t := r.compare(c, map[int]int{10: 9, 1000: 7, 100_000: 3}[size], roundLength)
			cells := []string{label(c), duration(t[bench.Ours].Cycle)}
			for _, rival := range []string{bench.Unnest, bench.OrderedUnnest, bench.RowBatch, bench.CommitDrop} {
				cells = append(cells, times(t.speedup(bench.Ours, rival)))
			}
			r.row(cells...)
			if c.Name == "upsert/rows=1000" || c.Name == "sync/rows=1000" {
				r.addJob(label(c), t, t.fastest(bench.Unnest, bench.OrderedUnnest, bench.CommitDrop))
			}
		}
	}
}

func (r *report) inputs() {
	r.versusTable("`IN Input` against `= ANY($1)`")
	for _, size := range []int{10, 1000, 10_000, 100_000} {
		r.versus(count(size)+" keys", r.sized(bench.InInput(size), size), bench.OursQuery, bench.PlainArray)
	}
}
