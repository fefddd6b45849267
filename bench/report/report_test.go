package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/bench"
)

var sample = timings{
	bench.Ours:       {Cycle: 100 * time.Microsecond},
	bench.Unnest:     {Cycle: 50 * time.Microsecond},
	bench.CreateDrop: {Cycle: 900 * time.Microsecond},
	bench.LsFusion:   {Cycle: 490 * time.Microsecond},
}

func TestARowComparesWithTheBestRival(t *testing.T) {
	var r report
	r.versus(label(bench.Case{Name: "cycle/rows=1000"}), sample, bench.Ours, sample.best())
	require.Equal(t, "| cycle, 1,000 rows | lsfusion-sql | 490 µs | 100 µs | 4.90x |\n", r.text.String())
	require.NoError(t, r.err)
	r.versus("cycle", sample, bench.OursWith, sample.best())
	require.ErrorContains(t, r.err, "did not both take part")
}

func TestFiguresReplaceOnlyTheirPartOfThePage(t *testing.T) {
	page, err := splice("a"+opening+"old"+closing+"b", "new")
	require.NoError(t, err)
	require.Equal(t, "a"+opening+"new"+closing+"b", page)
	_, err = splice("a", "new")
	require.Error(t, err)
}

func TestChartShowsWinsAndLosses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, chart([]job{{"a win", 4.9}, {"a loss", 0.6}}, path))
	svg, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(svg), ">4.9<")
	require.Contains(t, string(svg), ">0.6<")
}
