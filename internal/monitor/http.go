package monitor

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"cdcd/internal/change"
)

func (m *Monitor) listen(ctx context.Context, address string) error {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("http.listen: %w; choose another address", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{m}, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "ok", http.StatusOK) })
	mux.HandleFunc("GET /readyz", m.ready)
	mux.HandleFunc("GET /{$}", m.page)
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       30 * time.Second,
		MaxHeaderBytes:    64 << 10,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	m.log.Info("serving the status page", "url", "http://"+listener.Addr().String())
	return nil
}

// ready says whether the history can be relied on to be current: no part is failing, and every table is live.
func (m *Monitor) ready(w http.ResponseWriter, _ *http.Request) {
	if causes := m.unready(); causes != nil {
		http.Error(w, strings.Join(causes, "\n"), http.StatusServiceUnavailable)
		return
	}
	http.Error(w, "ok", http.StatusOK)
}

// unready lists the reasons why it cannot.
func (m *Monitor) unready() (causes []string) {
	now := m.current()
	for _, part := range slices.Sorted(maps.Keys(now.outages)) {
		causes = append(causes, part+": "+now.outages[part])
	}
	last := m.sink.status()
	stored := last.pipeline
	switch {
	case last.err != nil:
		return append(causes, last.err.Error())
	case stored == nil && now.captured.batches == 0 && len(now.standby) == 0:
		return append(causes, "starting")
	case stored == nil:
		return causes
	case !stored.Running:
		causes = append(causes, "no batch has been applied lately")
	}
	for _, table := range stored.Tables {
		if table.State == change.Loading || table.Faulty() {
			causes = append(causes, table.Label()+" is "+table.State)
		}
	}
	return causes
}
