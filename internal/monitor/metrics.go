package monitor

import (
	"fmt"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/status"
)

// longestLabel is the most characters of a reason that go into a label.
const longestLabel = 300

// collector reads the metrics at each scrape, so that they are what status would print.
type collector struct{ monitor *Monitor }

// Describe sends nothing, since the tables are not known in advance.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	cfg, v := c.monitor.config.Load(), c.monitor.look()
	all := series{out: out, labels: prometheus.Labels{"pipeline": cfg.Name}}
	all.with("stage", "applied").flow(v.process.applied)
	all.with("stage", "captured").flow(v.process.captured)
	all.flag("interrupted", "1 while this process cannot reach a server, and keeps trying.", len(v.process.outages) > 0)
	all.flag("standby", "1 while this process waits for another.", len(v.process.standby) > 0)
	if c.monitor.sink != nil {
		all.flag("sink_readable", "0 while the other figures are estimates, since the sink cannot be read.", v.sinkErr == nil)
	}
	all.gauge("lag_seconds", "How far the history is behind the source.", v.pipeline.Lag)
	all.gaugeIfKnown("position_expires_seconds",
		"Time until the binlog or the topic may drop the earliest stored position.", v.pipeline.Expires)
	for _, source := range v.pipeline.Sources {
		if source.Name != "" && source.SourceTime != nil {
			all.with("source", source.Name).gauge("source_lag_seconds", "How far the history is behind one source.", source.Lag)
		}
	}
	for _, history := range v.pipeline.Merged {
		all.with("target", history.Name).
			endOfDay("history_complete_timestamp_seconds", "The end of the last day that is complete in every shard.",
				history.Complete, cfg.Zone)
	}
	for _, table := range v.pipeline.Tables {
		if table.Unconfigured {
			continue
		}
		own := all.with("table", table.Source).with("target", change.HistoryOf(table.Name))
		if cfg.Sources != nil {
			own = own.with("source", table.Server)
		}
		own.table(table, cfg.Zone)
	}
}

// series sends metrics that share some labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) with(label, value string) series {
	s.labels = maps.Clone(s.labels)
	s.labels[label] = value
	return s
}

func (s series) flow(f flow) {
	s.counter("batches_total", "Batches that reached the sink (applied) or Kafka (captured).", f.batches)
	s.counter("changes_total", "Changes in those batches, after collapsing.", f.changes)
	s.counter("row_bytes_total", "Bytes of rows in those batches.", f.bytes)
}

func (s series) table(t status.Table, zone *time.Location) {
	for _, state := range []string{change.Loading, change.Live, change.Stopped, change.Dropped} {
		s.with("state", state).flag("table_state", "1 for the table's present state.", t.State == state)
	}
	s.gaugeIfKnown("table_lag_seconds", "How far the table is behind the source.", t.Lag)
	s.gaugeIfKnown("table_position_expires_seconds", "Time until the log may drop the table's position.", t.Expires)
	if t.Reason != "" {
		s.with("reason", fmt.Sprintf("%.*s", longestLabel, t.Reason)).
			gauge("table_reason_info", "What the table waits for, or why it is stopped.", 1)
	}
	if !t.Partial {
		s.flag("table_waiting", "1 while the table waits for another session.", t.Waiting)
		s.gauge("table_gaps", "Entries in cdcd.gaps.", float64(len(t.Gaps)))
		s.counter("table_contradictions_total", "Rows on which the binlog and the history have disagreed.", t.Contradictions)
	}
	s.gauge("table_rows_read", "Rows of a load or re-read under way.", float64(t.Read))
	s.endOfDay("table_complete_timestamp_seconds", "The end of the last complete day.", t.Complete, zone)
}

// endOfDay sends nothing for the empty day.
func (s series) endOfDay(name, help, day string, zone *time.Location) {
	if day != "" {
		next := chain.ParseDay(day).Time().AddDate(0, 0, 1)
		end := chain.Calendar{Zone: zone}.Midnight(change.Period(next.Unix()))
		s.gauge(name, help, float64(end.Unix()))
	}
}

func (s series) counter(name, help string, value int64) {
	s.send(prometheus.CounterValue, name, help, float64(value))
}

func (s series) gauge(name, help string, value float64) {
	s.send(prometheus.GaugeValue, name, help, value)
}

func (s series) gaugeIfKnown(name, help string, value *float64) {
	if value != nil {
		s.gauge(name, help, *value)
	}
}

func (s series) flag(name, help string, set bool) {
	var value float64
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

// send leaves out a metric whose labels are not valid UTF-8.
func (s series) send(kind prometheus.ValueType, name, help string, value float64) {
	description := prometheus.NewDesc("cdcd_"+name, help, nil, s.labels)
	if metric, err := prometheus.NewConstMetric(description, kind, value); err == nil {
		s.out <- metric
	}
}
