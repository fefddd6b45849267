package main

import (
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/gopgtemp/go-pgtemp/bench"
)

// chart draws how many times as fast as the best ordinary rival each way is, at each size.
func chart(all []timings, path string) error {
	p := plot.New()
	p.Title.Text = "Load rows, join to a million-row table, release"
	p.X.Label.Text, p.Y.Label.Text = "Rows loaded", "Times as fast as the best rival"
	p.Legend.Top, p.Legend.Padding = true, 3
	var sizes []string
	for _, size := range bench.Sizes {
		sizes = append(sizes, count(size))
	}
	p.NominalX(sizes...)

	const width = vg.Length(24)
	for i, series := range []struct {
		contender, label string
		color            color.Color
	}{
		{bench.Ours, "pgtemp.Load", color.RGBA{0x00, 0x72, 0xb2, 0xff}},
		{bench.OursQuery, "pgtemp.Query", color.RGBA{0x56, 0xb4, 0xe9, 0xff}},
		{bench.Unnest, "unnest by hand, no table", color.Gray{0xb0}},
	} {
		var values plotter.Values
		var labels plotter.XYLabels
		for x, t := range all {
			speedup := t.speedup(series.contender, t.best())
			values = append(values, speedup)
			labels.XYs, labels.Labels = append(labels.XYs, plotter.XY{X: float64(x), Y: speedup}), append(labels.Labels, fmt.Sprintf("%.1f", speedup))
		}
		bars, err := plotter.NewBarChart(values, width)
		if err != nil {
			return err
		}
		bars.Color, bars.LineStyle.Width, bars.Offset = series.color, 0, vg.Length(i-1)*width
		figures, err := plotter.NewLabels(labels)
		if err != nil {
			return err
		}
		figures.Offset = vg.Point{X: bars.Offset - width/3, Y: 3}
		p.Add(bars, figures)
		p.Legend.Add(series.label, bars)
	}
	parity := plotter.NewFunction(func(float64) float64 { return 1 })
	parity.Dashes = []vg.Length{3, 3}
	p.Add(parity)
	p.Y.Max *= 1.08
	return p.Save(8*vg.Inch, 4*vg.Inch, path)
}
