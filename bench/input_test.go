package bench_test

import (
	"testing"

	"github.com/gopgtemp/go-pgtemp/bench"
)

func BenchmarkInput(b *testing.B) {
	run(b, bench.InInput(10), bench.InInput(1000), bench.InInput(100_000), bench.NotInInput(500_000))
}
