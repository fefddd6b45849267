package main

import "github.com/gopgtemp/go-pgtemp/bench"

func (r *report) writes() {
	r.versusTable("Write verbs")
	for _, size := range []int{10, 1000, 100_000} {
		c := bench.Upsert(size)
		t := r.sized(c, size)
		r.versus(label(c), t, bench.Ours, t.fastest(bench.CommitDrop, bench.Unnest))
	}
}
