package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"

	"github.com/boltwork/boltwork/internal/bench/engine"
)

//go:embed charts.tmpl
var chartsText string

var charts = template.Must(template.New("").Funcs(template.FuncMap{
	"bars": bars, "ratios": newRatioChart,
}).Parse(chartsText))

func (r *Report) writeHTML(w io.Writer) error { return charts.ExecuteTemplate(w, "page", r) }

func (r *Report) writeSVG(w io.Writer) error {
	return charts.ExecuteTemplate(w, "ratios", newRatioChart(r))
}

// A bar is one engine's throughput, as a percentage of the greatest in its case.
type bar struct {
	Name, Text string
	Subject    bool
	Percent    int
}

func bars(c Case) (all []bar) {
	most := c.fastest(engine.Subject, engine.TxPeer, engine.PlainPeer, engine.Limit)
	for i, row := range c.Rows()[1:] {
		r := c.Results[i]
		b := bar{Name: row[0], Text: row[1], Subject: r.Role == engine.Subject}
		if r.Valid() && most != nil {
			b.Percent = int(math.Round(100 * r.Median.Throughput / most.Median.Throughput))
		}
		all = append(all, b)
	}
	return all
}

// A ratioChart has a bar for each case, on a logarithmic axis. Bars start at
// 1×, so a loss points left and is as long as the same win.
type ratioChart struct {
	Height, Bottom int
	Ticks          []tick
	Rows           []ratioRow
}

type tick struct {
	X    int
	Text string
	One  bool
}

type ratioRow struct {
	Y, X, Width int
	Title, Text string
	Loss        bool
}

// The chart's layout, in pixels.
const (
	axisLeft, axisRight = 270, 620
	chartTop, rowHeight = 44, 22
)

func newRatioChart(r *Report) ratioChart {
	low, high := -1.0, 2.0 // powers of two
	for _, c := range r.Cases {
		if v := c.VersusBest; v != nil && v.Value > 0 {
			low, high = min(low, math.Floor(math.Log2(v.Value))), max(high, math.Ceil(math.Log2(v.Value)))
		}
	}
	x := func(power float64) int { return axisLeft + int((power-low)/(high-low)*(axisRight-axisLeft)) }
	var chart ratioChart
	for power := low; power <= high; power++ {
		chart.Ticks = append(chart.Ticks, tick{x(power), fmt.Sprintf("%.3g×", math.Exp2(power)), power == 0})
	}
	for i, c := range r.Cases {
		row := ratioRow{Y: chartTop + i*rowHeight, X: x(0), Title: r.distinctTitle(c), Text: "no ratio"}
		if v := c.VersusBest; v != nil && v.Value > 0 {
			end := x(math.Log2(v.Value))
			row.X, row.Width, row.Loss = min(x(0), end), max(end-x(0), x(0)-end, 1), v.Value < 1
			row.Text = fmt.Sprintf("%.2f× %s", v.Value, v.Engine)
		}
		chart.Rows = append(chart.Rows, row)
	}
	chart.Bottom = chartTop + len(r.Cases)*rowHeight
	chart.Height = chart.Bottom + 28
	return chart
}

// distinctTitle adds the sizes that tell c from its namesakes in a merged report.
func (r *Report) distinctTitle(c Case) string {
	var keys, values string
	for _, o := range r.Cases {
		if o.Title() == c.Title() && o.Params.Keys != c.Params.Keys {
			keys = ", " + rate(float64(c.Params.Keys)) + " keys"
		}
		if o.Title() == c.Title() && o.Params.ValueSize != c.Params.ValueSize {
			values = ", " + size(float64(c.Params.ValueSize)) + " values"
		}
	}
	if values != "" {
		return c.Title() + values
	}
	return c.Title() + keys
}
