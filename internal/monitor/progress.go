package monitor

import (
	"cdcd/internal/change"
	"cdcd/internal/status"
)

// progress is how far the loads are, by the batches at the process's far end.
type progress struct {
	// loading holds the statuses of the tables in that state.
	loading map[status.Feed]change.Status
	// loaded is set when a snapshot has ended that the log has not yet reported as done.
	loaded bool
	// following is set once the log has said that the process follows the binlog.
	following bool
}

// snapshots returns the statuses of the tables that are being read.
func (p *progress) snapshots() (reading []change.Status) {
	for _, s := range p.loading {
		if s.Read > 0 {
			reading = append(reading, s)
		}
	}
	return reading
}

// follow takes in the statuses of some batches. The caller holds mu.
func (m *Monitor) follow(traffic status.Traffic) {
	for id, s := range traffic.Statuses {
		feed := status.Feed{Source: traffic.Source, ID: id}
		m.statuses[feed] = s
		if s.State == change.Loading {
			m.progress.loading[feed] = s
		} else {
			delete(m.progress.loading, feed)
		}
	}
	m.showBar()
	m.progress.loaded = m.progress.loaded || traffic.Snapshots > 0
	if m.started && m.progress.loaded && len(m.progress.loading) == 0 {
		m.progress.loaded, m.progress.following = false, true
		m.log.Info("the load is done; following the binlog")
	}
}

// announceFollowing is for a process that has found nothing to load. The caller holds mu.
func (m *Monitor) announceFollowing() {
	working := !m.output(m.process).last.IsZero() && len(m.process.outages) == 0
	if working && !m.progress.following && len(m.progress.loading) == 0 {
		m.progress.following = true
		m.log.Info("following the binlog")
	}
}

// showBar keeps the progress bar in step with the snapshots under way. The caller holds mu.
func (m *Monitor) showBar() {
	if !m.console.terminal {
		return
	}
	snapshots := m.progress.snapshots()
	if len(snapshots) == 0 {
		m.console.Close()
		return
	}
	var rows, estimate int64
	for _, s := range snapshots {
		rows += s.Read
		estimate += s.Estimate
	}
	what := Count(int64(len(snapshots)), "table")
	if len(snapshots) == 1 {
		what = oneLine(snapshots[0].Source)
	}
	m.console.progress("reading "+what, rows, estimate)
}
