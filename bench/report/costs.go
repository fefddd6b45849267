package main

import (
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/gopgtemp/go-pgtemp/bench"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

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
	r.streamMB = peak(func() error { return stream(10_000_000) })
	peak(func() error { return stream(1_000_000) })
	r.restartMB = peak(func() error { return conn.Restart(r.ctx) })
	if r.err == nil {
		r.err = t.Err()
	}
}

func (r *report) costs() {
	r.table("Other costs", "What", "Measured")
	r.row("WAL for a warm 10-row cycle, and for rival 3's", fmt.Sprintf("%.0f and %.0f bytes", r.wal(bench.Ours), r.wal(bench.DeleteRows)))
	r.row("Allocations that the wrapper adds to a statement", fmt.Sprintf("%.0f", r.allocations(bench.Ours)-r.allocations(bench.Bare)))
	for _, tables := range []int{10, 10_000} {
		r.row("Hand-out and return in `pool`, with "+count(tables)+" tables", fmt.Sprintf("%d ns", r.handOutNanoseconds(tables)))
	}
	r.row("Client heap for streaming 10 million rows", fmt.Sprintf("%.1f MB", r.streamMB))
	r.row("Client heap for a restart with a million rows", fmt.Sprintf("%.1f MB", r.restartMB))
	t := r.compare(bench.Heal(), 5, roundLength)
	r.row("A 10-row lease and one read: when its table has died, and when warm", strings.Join(t.times(bench.Healed, bench.Ours), " and "))
}

func (r *report) wal(name string) (bytes float64) {
	for _, contender := range bench.Cycle(10).Contenders {
		if r.err == nil && contender.Name == name {
			bytes, r.err = bench.WAL(r.ctx, r.url, contender)
		}
	}
	return bytes
}

func (r *report) allocations(name string) (perStatement float64) {
	for _, contender := range bench.Passthrough().Contenders {
		if r.err != nil || contender.Name != name {
			continue
		}
		var runner *bench.Runner
		runner, r.err = contender.Open(r.ctx, r.url)
		if r.err == nil {
			perStatement = testing.AllocsPerRun(1000, func() { r.err = runner.Cycle(r.ctx, 0, 0) })
			runner.Close()
		}
	}
	return perStatement
}

func (r *report) handOutNanoseconds(tables int) int64 {
	cycle, err := bench.HandOut(tables)
	result := testing.Benchmark(func(b *testing.B) {
		for b.Loop() && err == nil {
			err = cycle()
		}
	})
	if err != nil {
		r.err = err
	}
	return result.NsPerOp()
}
