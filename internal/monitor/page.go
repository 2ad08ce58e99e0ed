package monitor

import (
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/status"
)

//go:embed page.html
var pageHTML string

var (
	pageFuncs = template.FuncMap{
		"count": Count, "bytes": Bytes, "note": Note, "lag": Lag, "expiry": Expiry,
		"sourceHeadline": SourceHeadline,
	}
	page = template.Must(template.New("").Funcs(pageFuncs).Parse(pageHTML))
)

// The size of a chart, in its own units.
const chartWidth, chartHeight = 600.0, 80.0

type pageData struct {
	Name, Headline, State string
	Outages               map[string]string
	// Lag is the points of a line, and Peak its top.
	Lag, Peak string
	Tables    []tableData
	Sources   []status.Source
	// Unfolded names the history whose shards are all shown. It is in the address, so that it outlasts a refresh.
	Unfolded string
}

type tableData struct {
	*Folded
	Activity status.Activity
	Bars     []bar
	// First and Last are the chart's days, and Peak its tallest bar.
	First, Last string
	Peak        int64
	// Snapshots estimates the bytes of daily copies, and Saving how many times more that is.
	Snapshots int64
	Saving    string
}

// bar is one day of a chart: versions opened go up from the middle, and versions closed go down.
type bar struct {
	status.Day
	X, Width, Up, Top, Down float64
}

func (m *Monitor) page(w http.ResponseWriter, r *http.Request) {
	v := m.look()
	data := pageData{Name: v.pipeline.Name, Headline: v.headline(), Outages: v.process.outages, State: change.Live}
	m.mu.Lock()
	data.Lag, data.Peak = lagLine(m.lags)
	m.mu.Unlock()
	data.Sources, data.Unfolded = v.pipeline.Sources, r.URL.Query().Get("shards")
	data.Tables = chartTables(Fold(v.pipeline), m.sink.activity(v.sinkErr == nil))
	if v.sinkErr != nil {
		data.Outages["status"] = v.sinkErr.Error()
	}
	switch {
	case len(data.Outages) > 0:
		data.State = "interrupted"
	case len(v.pipeline.Faulty()) > 0:
		data.State = change.Stopped
	case len(v.process.standby) > 0:
		data.State = "standby"
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
	_ = page.Execute(w, data) // it fails only if the reader has gone
}

func (v *view) headline() string {
	switch {
	case v.sinkErr == nil && !v.readAt.IsZero():
		return Headline(v.pipeline)
	case v.sinkErr == nil:
		return "capturing to Kafka, " + position(v.pipeline)
	case v.readAt.IsZero():
		return "the sink cannot be read; at least " + position(v.pipeline)
	}
	return "the sink has not been readable for " + span(time.Since(v.readAt).Seconds()) + "; about " + position(v.pipeline)
}

func urgency(t status.Table) int {
	switch {
	case t.State == change.Stopped:
		return 3
	case t.Waiting:
		return 2
	case t.State == change.Loading:
		return 1
	}
	return 0
}

// chartTables puts first what needs attention.
func chartTables(histories []*Folded, activity []status.Activity) (charted []tableData) {
	for _, history := range histories {
		data := tableData{Folded: history}
		if i := slices.IndexFunc(activity, func(a status.Activity) bool { return a.History == history.History }); i >= 0 {
			data.chart(activity[i])
		}
		slices.SortStableFunc(history.Shards, func(a, b status.Table) int { return urgency(b) - urgency(a) })
		charted = append(charted, data)
	}
	slices.SortStableFunc(charted, func(a, b tableData) int { return urgency(b.Table) - urgency(a.Table) })
	return charted
}

func lagLine(lags []float64) (points, peak string) {
	top := slices.Max(append([]float64{1}, lags...))
	var line strings.Builder
	for i, lag := range lags {
		age := float64(len(lags)-1-i) / float64(keptSamples)
		fmt.Fprintf(&line, "%.1f,%.1f ", chartWidth*(1-age), (chartHeight-4)*(1-lag/top)+2)
	}
	return line.String(), span(top)
}

func (d *tableData) chart(a status.Activity) {
	d.Activity = a
	if d.Mode == change.ModeHistory && a.Versions > 0 && a.Copies > a.Versions {
		ratio := float64(a.Copies) / float64(a.Versions)
		d.Snapshots, d.Saving = int64(float64(a.Bytes)*ratio), fmt.Sprintf("%.1f", ratio)
	}
	complete, err := time.Parse(time.DateOnly, d.Complete)
	if err != nil || len(a.Days) == 0 {
		return
	}
	first, _ := time.Parse(time.DateOnly, a.Days[0].Day)
	last := complete.AddDate(0, 0, 1)
	days := max(last.Sub(first).Hours()/24+1, 14)
	d.First = last.AddDate(0, 0, 1-int(days)).Format(time.DateOnly)
	d.Last = last.Format(time.DateOnly)
	d.Peak = 1
	for i, day := range a.Days {
		// The first load would dwarf every other day, so its bar is cut off.
		if i > 0 || day.Closed > 0 || len(a.Days) == 1 {
			d.Peak = max(d.Peak, day.Opened, day.Closed)
		}
	}
	height := func(n int64) float64 { return chartHeight / 2 * min(1, float64(n)/float64(d.Peak)) }
	for _, day := range a.Days {
		date, _ := time.Parse(time.DateOnly, day.Day)
		age := (last.Sub(date).Hours()/24 + 1) / days
		d.Bars = append(d.Bars, bar{
			Day: day, X: chartWidth * (1 - age), Width: chartWidth / days * 0.8,
			Up: height(day.Opened), Top: chartHeight/2 - height(day.Opened), Down: height(day.Closed),
		})
	}
}
