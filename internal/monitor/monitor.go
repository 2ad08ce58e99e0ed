// Package monitor tells people how a pipeline is doing: progress, a status line in
// the log, metrics, health checks and a status page. None of it shows a row or a secret.
package monitor

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/status"
)

// Monitor watches one process. It is the daemon's Observer.
type Monitor struct {
	config  atomic.Pointer[config.Config]
	log     *slog.Logger
	console *Console
	// sink is nil unless the process writes to the sink, and so may read from it.
	sink *statusCache

	mu sync.Mutex
	// started is set in a daemon, as against a command that borrows its parts.
	started  bool
	process  process
	progress progress
	// statuses holds the last status of each table that has had one at the process's far end.
	statuses map[status.Feed]change.Status
	// lags holds a sample of the lag every sampleEvery, oldest first.
	lags []float64
}

// New returns a monitor.
func New(cfg *config.Config, log *slog.Logger, console *Console) *Monitor {
	m := &Monitor{
		log:      log,
		console:  console,
		process:  process{outages: map[string]string{}, standby: map[string]bool{}, since: time.Now()},
		progress: progress{loading: map[status.Feed]change.Status{}},
		statuses: map[status.Feed]change.Status{},
	}
	m.config.Store(cfg)
	return m
}

// Reconfigure takes a configuration that has been reloaded. It is safe for concurrent use.
func (m *Monitor) Reconfigure(cfg *config.Config) {
	old := m.config.Swap(cfg)
	m.console.level.Set(logLevels[cfg.Log.Level])
	m.forgetSources(cfg)
	if cfg.HTTP != old.HTTP || cfg.Log.Format != old.Log.Format {
		m.log.Warn("a change of http.listen or log.format takes effect at the next start")
	}
}

// forgetSources drops what is known of those that a configuration no longer has.
func (m *Monitor) forgetSources(cfg *config.Config) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isGone := func(part string) bool {
		_, source, _ := strings.Cut(part, " ")
		return !cfg.HasSource(source)
	}
	maps.DeleteFunc(m.process.outages, func(part, _ string) bool { return isGone(part) })
	maps.DeleteFunc(m.process.standby, func(part string, _ bool) bool { return isGone(part) })
	for _, statuses := range []map[status.Feed]change.Status{m.statuses, m.progress.loading} {
		maps.DeleteFunc(statuses, func(feed status.Feed, _ change.Status) bool { return !cfg.HasSource(feed.Source) })
	}
	for _, f := range []*flow{&m.process.applied, &m.process.captured} {
		maps.DeleteFunc(f.bySource, func(source string, _ passage) bool { return !cfg.HasSource(source) })
	}
}

// Applied counts batches that the sink has committed.
func (m *Monitor) Applied(traffic status.Traffic) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.process.applied.add(traffic)
	m.follow(traffic)
}

// Captured counts batches that have reached Kafka.
func (m *Monitor) Captured(traffic status.Traffic) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.process.captured.add(traffic)
	if m.sink == nil {
		m.follow(traffic)
	}
}

// Outage notes that a part is failing or, with nil, working again.
func (m *Monitor) Outage(part string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		delete(m.process.outages, part)
		return
	}
	if m.process.standsBy() {
		m.process.since = time.Now()
	}
	m.process.outages[part] = err.Error()
}

// Standby notes whether a part is waiting for another process.
func (m *Monitor) Standby(part string, waiting bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !waiting {
		if m.process.standsBy() {
			m.process.since = time.Now()
		}
		delete(m.process.standby, part)
		return
	}
	if !m.process.standby[part] { // what it saw as the leader goes out of date
		m.process.applied.forget()
		m.process.captured.forget()
		clear(m.statuses)
		clear(m.progress.loading)
	}
	m.process.standby[part] = true
	delete(m.process.outages, part)
}

// current returns a copy of what the process knows now.
func (m *Monitor) current() process {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.process
	p.outages, p.standby = maps.Clone(p.outages), maps.Clone(p.standby)
	return p
}

// output returns the flow at this process's far end.
func (m *Monitor) output(p process) flow {
	if m.sink != nil {
		return p.applied
	}
	return p.captured
}

const (
	sampleEvery = 5 * time.Second
	keptSamples = int(time.Hour / sampleEvery)
	// So many samples pass between two lines in the log on snapshots, and on the whole process.
	samplesPerProgress = 2
	samplesPerStatus   = int(time.Minute / sampleEvery)
)

// Start begins to report until the returned function is called. With serve, it also listens if the configuration
// says where. Sink is nil for a process that only captures.
func (m *Monitor) Start(ctx context.Context, serve bool, sink *StatusReader) (stop func(), err error) {
	if sink != nil {
		m.sink = &statusCache{reader: sink}
	}
	m.mu.Lock()
	m.started = true
	m.mu.Unlock()
	ctx, stop = context.WithCancel(ctx)
	if address := m.config.Load().HTTP.Listen; serve && address != "" {
		if err := m.listen(ctx, address); err != nil {
			stop()
			return nil, err
		}
		go m.sink.keepFresh(ctx)
	}
	go m.report(ctx)
	return stop, nil
}

// report samples the lag, and writes the lines of the log.
func (m *Monitor) report(ctx context.Context) {
	var reported flow
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for n := 1; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		m.mu.Lock()
		output := m.output(m.process)
		lag := m.process.behind(output)
		m.lags = append(m.lags[max(0, len(m.lags)+1-keptSamples):], lag.Seconds())
		snapshots := m.progress.snapshots()
		m.announceFollowing()
		m.mu.Unlock()
		if n%samplesPerProgress == 0 && !m.console.terminal {
			for _, s := range snapshots {
				m.log.Info("reading", "table", s.Source, "rows", s.Read, "of_about", max(s.Read, s.Estimate))
			}
		}
		// Without new batches, an outage or a standby has said what there is to say.
		if n%samplesPerStatus == 0 && output.batches > reported.batches {
			m.log.Info("status", "lag", lag.Round(time.Millisecond),
				"changes", output.changes-reported.changes, "reading", len(snapshots))
			reported = output
		}
	}
}
