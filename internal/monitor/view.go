package monitor

import (
	"cmp"
	"slices"
	"time"

	"cdcd/internal/status"
)

// view is the best that the process knows of its pipeline. The page and the metrics show it.
type view struct {
	process  process
	pipeline *status.Pipeline
	// readAt is when the sink was last read, if ever, and sinkErr why it cannot be now.
	readAt  time.Time
	sinkErr error
}

// look reads the sink. Alerts matter most when that fails, so then no figure may vanish or stand still: look goes on
// from the last reading, or else from the batches that the process has seen.
func (m *Monitor) look() view {
	last := m.sink.status()
	v := view{process: m.current(), readAt: last.at, sinkErr: last.err}
	switch {
	case last.pipeline == nil:
		v.pipeline = &status.Pipeline{Name: m.config.Load().Name, Tables: m.heardTables()}
	case last.err != nil:
		v.pipeline = last.pipeline.Aged(time.Since(last.at))
	default:
		v.pipeline = last.pipeline
		return v
	}
	if output := m.output(v.process); last.pipeline == nil || output.last.After(last.at) {
		v.pipeline.MoveTo(v.process.behind(output).Seconds(), output.expiresIn())
	}
	return v
}

// heardTables returns the tables whose status has passed through this process.
func (m *Monitor) heardTables() (tables []status.Table) {
	m.mu.Lock()
	defer m.mu.Unlock()
	output := m.output(m.process)
	now := output.sourceTime.Add(time.Since(output.last))
	for feed, s := range m.statuses {
		tables = append(tables, status.TableOf(feed, s, now))
	}
	slices.SortFunc(tables, func(a, b status.Table) int {
		return cmp.Or(cmp.Compare(a.Label(), b.Label()), cmp.Compare(a.Name, b.Name))
	})
	return tables
}
