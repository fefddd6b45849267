package main

import (
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/gopgtemp/go-pgtemp/bench"
)

// job is one bar of the chart.
type job struct {
	name    string
	speedup float64
}

func (r *report) addJob(name string, t timings, rival string) {
	r.jobs = append(r.jobs, job{name, t.speedup(bench.Ours, rival)})
}

var (
	winColor  = color.RGBA{0x00, 0x72, 0xb2, 0xff}
	lossColor = color.RGBA{0xd5, 0x5e, 0x00, 0xff}
)

// chart draws a bar for each job. The scale is logarithmic, so that half as fast is as long as twice as fast.
func chart(jobs []job, path string) error {
	p := plot.New()
	p.X.Label.Text = "Times as fast as the best rival"
	var names []string
	var figures plotter.XYLabels
	for i, j := range slices.Backward(jobs) {
		length := math.Log2(j.speedup)
		place := float64(len(jobs) - 1 - i)
		bar, err := plotter.NewBarChart(plotter.Values{length}, 14)
		if err != nil {
			return err
		}
		bar.Horizontal = true
		bar.XMin = place
		bar.LineStyle.Width = 0
		bar.Color = winColor
		if length < 0 {
			bar.Color = lossColor
		}
		p.Add(bar)
		names = append(names, j.name)
		figures.XYs = append(figures.XYs, plotter.XY{X: max(length, 0), Y: place})
		figures.Labels = append(figures.Labels, fmt.Sprintf("%.1f", j.speedup))
	}
	labels, err := plotter.NewLabels(figures)
	if err != nil {
		return err
	}
	labels.Offset = vg.Point{X: 4, Y: -3}
	p.Add(labels)
	p.NominalY(names...)

	var ticks plot.ConstantTicks
	for power := -3.0; power <= 6; power++ {
		ticks = append(ticks, plot.Tick{Value: power, Label: fmt.Sprint(math.Exp2(power))})
	}
	p.X.Tick.Marker = ticks
	p.X.Min = min(p.X.Min, -1)
	p.X.Max += 0.3
	return p.Save(8*vg.Inch, vg.Length(50+21*len(jobs)), path)
}
