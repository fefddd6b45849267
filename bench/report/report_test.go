package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/bench"
)

var sample = timings{bench.Ours: {Cycle: 100}, bench.OursQuery: {Cycle: 50}, bench.Unnest: {Cycle: 50}, bench.CreateDrop: {Cycle: 900}, bench.LsFusion: {Cycle: 490}}

func TestAMissIsCalledAMiss(t *testing.T) {
	require.Equal(t, bench.LsFusion, sample.best())
	require.Equal(t, "4.90x (**misses** 5x)", goal(sample.speedup(bench.Ours, sample.best()), 5))
	require.Equal(t, "4.90x (meets 2.5x)", goal(sample.speedup(bench.Ours, sample.best()), 2.5))
}

func TestFiguresReplaceOnlyTheirPartOfThePage(t *testing.T) {
	page, err := splice("a"+opening+"old"+closing+"b", "new")
	require.NoError(t, err)
	require.Equal(t, "a"+opening+"new"+closing+"b", page)
	_, err = splice("a", "new")
	require.Error(t, err)
}

func TestChartShowsTheRatios(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, chart([]timings{sample}, path))
	svg, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(svg), ">4.9<")
}
