package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gopgtemp/go-pgtemp/bench"
)

type timings map[string]bench.Timing

// fastest returns the quickest of the named contenders that took part.
func (t timings) fastest(names ...string) (best string) {
	for _, name := range names {
		timing, ok := t[name]
		if ok && (best == "" || timing.Cycle < t[best].Cycle) {
			best = name
		}
	}
	return best
}

func (t timings) best() string { return t.fastest(bench.Ordinary...) }

// speedup is how many times as fast as the rival ours is.
func (t timings) speedup(ours, rival string) float64 {
	return float64(t[rival].Cycle) / float64(t[ours].Cycle)
}

func (t timings) times(names ...string) (cells []string) {
	for _, name := range names {
		cells = append(cells, duration(t[name].Cycle))
	}
	return cells
}

func duration(d time.Duration) string {
	switch {
	case d == 0:
		return ""
	case d < time.Millisecond:
		return fmt.Sprintf("%d µs", d.Microseconds())
	case d < time.Second:
		return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

// times is empty for a rival that did not take part.
func times(ratio float64) string {
	if ratio == 0 {
		return ""
	}
	return fmt.Sprintf("%.2fx", ratio)
}

// label names a case in a table.
func label(c bench.Case) string {
	name, rows, sized := strings.Cut(c.Name, "/rows=")
	size, err := strconv.Atoi(rows)
	if !sized || err != nil {
		return c.Name
	}
	return name + ", " + count(size) + " rows"
}

// versusTable begins a table whose rows come from versus.
func (r *report) versusTable(title string) {
	r.table(title, "Case", "Rival", "Its time", "pgtemp", "Ratio")
}

func (r *report) versus(name string, t timings, ours, rival string) {
	if r.err == nil && (t[ours].Cycle == 0 || t[rival].Cycle == 0) {
		r.err = fmt.Errorf("%s: %q and %q did not both take part", name, ours, rival)
	}
	r.row(name, rival, duration(t[rival].Cycle), duration(t[ours].Cycle), times(t.speedup(ours, rival)))
}

func (r *report) table(title string, heads ...string) {
	fmt.Fprintf(&r.text, "\n### %s\n\n", title)
	r.row(heads...)
	r.text.WriteString(strings.Repeat("|---", len(heads)) + "|\n")
}

func (r *report) row(cells ...string) { r.text.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
