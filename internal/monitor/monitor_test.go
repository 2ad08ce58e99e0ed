package monitor

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/status"
	"cdcd/internal/testbed"
)

// The tests that move time run on synctest's clock.

func started(t *testing.T, sink *StatusReader) (*Monitor, *testbed.Buffer) {
	log := &testbed.Buffer{}
	console := NewConsole(log)
	m := New(&config.Config{Name: "p", Zone: time.UTC}, NewLog(config.Log{}, console), console)
	stop, err := m.Start(t.Context(), false, sink)
	require.NoError(t, err)
	t.Cleanup(stop)
	return m, log
}

func requireMetrics(t *testing.T, m *Monitor, samples ...string) string {
	t.Helper()
	registry, response := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(collector{m})
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	text := strings.NewReplacer(`pipeline="p",`, "", `{pipeline="p"}`, "", `,target="h"`, "").Replace(response.Body.String())
	for _, sample := range samples {
		require.Contains(t, text, "\ncdcd_"+sample+"\n")
	}
	return text
}

func TestFiguresOutlastASinkOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down error
		m, _ := started(t, &StatusReader{Status: func(context.Context) (*status.Pipeline, error) {
			return &status.Pipeline{Lag: 1, Expires: new(500.0), Tables: []status.Table{
				{Name: "h", Source: "a", State: change.Live, Lag: new(1.0), Expires: new(900.0)},
				{Name: "h", Source: "b", State: change.Live, Lag: new(401.0), Expires: new(500.0), Apart: true, Waiting: true, Reason: "a lock"},
			}}, down
		}})
		requireMetrics(t, m, "sink_readable 1", "lag_seconds 1", `table_waiting{table="b"} 1`, `table_reason_info{reason="a lock",table="b"} 1`)

		down = errors.New("refused")
		time.Sleep(100 * time.Second)
		requireMetrics(t, m, "sink_readable 0", "lag_seconds 101", "position_expires_seconds 400", `table_lag_seconds{table="a"} 101`,
			`table_lag_seconds{table="b"} 501`, `table_position_expires_seconds{table="a"} 800`, `table_waiting{table="b"} 1`)
		page := httptest.NewRecorder()
		m.page(page, httptest.NewRequest(http.MethodGet, "/", nil))
		require.Regexp(t, `(?s)not been readable for 1m40s; about 1m41s behind.*waiting.*lag: 8m21s · position expires in: 6m40s.*a lock`, page.Body.String())

		// Batches may commit although no new connection can be had.
		m.Applied(status.Traffic{Batches: 1, Lag: 2 * time.Second, Expires: new(898.0)})
		requireMetrics(t, m, "lag_seconds 2", "position_expires_seconds 400", `table_lag_seconds{table="a"} 2`, `table_lag_seconds{table="b"} 501`)
	})
}

func TestProcessThatStartsInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := errors.New("refused")
		m, log := started(t, &StatusReader{Status: func(context.Context) (*status.Pipeline, error) { return nil, down }})
		m.Outage("run", down)
		time.Sleep(time.Hour)
		requireMetrics(t, m, "lag_seconds 3600", "interrupted 1", "sink_readable 0")
		require.NotContains(t, log.String(), "following")
	})
}

func TestProcessThatOnlyCaptures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, _ := started(t, nil)
		var traffic status.Traffic
		traffic.Add(&change.Batch{Time: time.Unix(0, 0), Lag: time.Second, Expires: time.Unix(1000, 0),
			Steps: []change.Step{{Feed: "h", Status: &change.Status{Source: "a", State: change.Live}}}})
		m.Captured(traffic)
		time.Sleep(time.Minute)
		metrics := requireMetrics(t, m, "lag_seconds 61", "position_expires_seconds 939", `table_lag_seconds{table="a"} 61`)
		require.NotRegexp(t, "sink_readable|table_gaps", metrics)

		m.Standby("capture", true)
		time.Sleep(time.Hour)
		require.NotRegexp(t, "expires|table_", requireMetrics(t, m, "lag_seconds 0"))
		m.Outage("capture", errors.New("refused"))
		time.Sleep(time.Minute)
		requireMetrics(t, m, "lag_seconds 60")
	})
}

func TestFollowingIsAnnouncedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, log := started(t, nil)
		report := func(snapshots int, feed, state string) {
			m.Captured(status.Traffic{Batches: 1, Snapshots: snapshots, Statuses: map[string]change.Status{feed: {State: state}}})
			time.Sleep(2 * sampleEvery)
		}
		report(0, "a", change.Loading)
		report(0, "b", change.Loading)
		report(1, "a", change.Live)
		require.NotContains(t, log.String(), "following")
		report(1, "b", change.Live)
		report(0, "b", change.Live)
		require.Equal(t, 1, strings.Count(log.String(), "following"))
		require.Contains(t, log.String(), "the load is done")

		m, log = started(t, nil)
		report(0, "a", change.Live)
		require.Contains(t, log.String(), `msg="following the binlog"`)
	})
}

func TestReconfigure(t *testing.T) {
	m, log := started(t, nil)
	m.Reconfigure(&config.Config{Name: "p", Log: config.Log{Level: "warn"}, HTTP: config.HTTP{Listen: "127.0.0.1:1"}})
	m.log.Info("unseen")
	require.Contains(t, log.String(), "at the next start")
	require.NotContains(t, log.String(), "unseen")
}

func TestSentences(t *testing.T) {
	var out strings.Builder
	log := slog.New(&sentences{out: &out, level: slog.LevelInfo})
	log.Debug("unseen")
	log.Info("table read", "table", "app.用户", "rows", 1200, "from", "2026-01-02")
	log.Info("status", "lag", 12*time.Millisecond, "changes", 1, "reading", 0)
	log.With("part", "run").Warn("interrupted; trying again", "error", errors.Join(errors.New("one"), errors.New("two")))
	log.Error("table stopped", "table", "app.\x1b[2J", "cause", "it has no key.", "fix", "run ALTER TABLE t ADD PRIMARY KEY (id)")
	log.WithGroup("lock").Info("cdcd waits", "pid", 12345, "queued", true, "note", "", "error", nil, slog.Group("", "retries", 1))
	log.Info("reloaded", "added_tables", []string{"a", "b"}, "retries", 1)
	var lines []string
	for line := range strings.Lines(out.String()) {
		lines = append(lines, strings.TrimSpace(line[len(time.TimeOnly):]))
	}
	require.Equal(t, []string{
		"app.用户: table read (1,200 rows, from 2026-01-02).",
		"Status (12ms behind the source, 1 change, 0 being read).",
		"Warning: interrupted; trying again (in run). Cause: one; two",
		`Error: app.\x1b[2J: table stopped. Cause: it has no key. Fix: run ALTER TABLE t ADD PRIMARY KEY (id)`,
		"cdcd waits (lock pid 12345, lock queued, 1 lock retry).",
		"Reloaded (added tables a, b, 1 retry).",
	}, lines)
}
