// Package pipeline is the daemon. It wires capture to the sink, directly or through Kafka, and keeps them going:
// leadership, retries, parking single feeds, reloads, back-pressure and shutdown.
package pipeline

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/status"
)

// Observer is told how the pipeline is doing. A part is "run", "capture" or "apply", and then the name of its
// source if that has one.
type Observer interface {
	// Applied follows each commit in the sink, and Captured each batch that has reached Kafka.
	Applied(status.Traffic)
	Captured(status.Traffic)
	// Outage says that a part is failing or, with nil, working again.
	Outage(part string, err error)
	// Standby says whether a part is waiting for another process to end.
	Standby(part string, waiting bool)
}

// Daemon is one process's part in a pipeline. It runs a branch for each source.
type Daemon struct {
	// Config is the one that it starts with.
	Config   *config.Config
	Log      *slog.Logger
	Observer Observer
	// Only, unless it is nil, holds the names of the sources to run, each with its branch if that is known.
	Only map[string]catalog.Branch
	// Once ends the run when all that was committed before it has been handled.
	Once bool
	// NewSource accepts a source that the history did not come from.
	NewSource bool
	// Reseed starts a new stream in Kafka from the sink's checkpoint.
	Reseed bool
	// Reconfigured, if set, is told when a configuration that Reload was given has come into force.
	Reconfigured func(*config.Config)

	reloads reloads
	probes  probes

	mu sync.Mutex
	// leftBehind holds, for each source whose capture has ended, the statuses of the tables that it could not follow.
	leftBehind map[string][]change.Status
}

// Edit returns changes to capture's state, which a run makes before it begins.
type Edit func(change.State) (change.State, error)

// role is what a process does with each branch.
type role struct {
	// part names it in the log.
	part              string
	captures, applies bool
	work              func(*branch, context.Context) error
}

// Choose sets Only to some sources, unless there are none.
func (d *Daemon) Choose(sources []string) {
	if len(sources) > 0 {
		d.Only = map[string]catalog.Branch{}
	}
	for _, name := range sources {
		d.Only[name] = ""
	}
}

// Run captures and applies.
func (d *Daemon) Run(ctx context.Context) error { return d.RunAfter(ctx, nil) }

// RunAfter is Run after an edit, for which it takes the lead from any other process.
func (d *Daemon) RunAfter(ctx context.Context, edit Edit) error {
	work := func(b *branch, ctx context.Context) error { return b.runBothHalves(ctx, edit) }
	return d.serve(ctx, role{part: "run", captures: true, applies: true, work: work})
}

// Capture writes the stream to Kafka.
func (d *Daemon) Capture(ctx context.Context) error {
	work := func(b *branch, ctx context.Context) error { return b.captureToKafka(ctx, newHalves(), nil) }
	return d.serve(ctx, role{part: "capture", captures: true, work: work})
}

// Apply reads the stream from Kafka.
func (d *Daemon) Apply(ctx context.Context) error {
	work := func(b *branch, ctx context.Context) error { return b.applyFromKafka(ctx, newHalves()) }
	return d.serve(ctx, role{part: "apply", applies: true, work: work})
}

// LeftBehind returns the tables that the captures which have ended could not follow.
func (d *Daemon) LeftBehind() (tables []status.Table) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, source := range slices.Sorted(maps.Keys(d.leftBehind)) {
		for _, s := range d.leftBehind[source] {
			tables = append(tables, status.TableOf(status.Feed{Source: source}, s, time.Time{}))
		}
	}
	return tables
}

func (d *Daemon) noteLeftBehind(source string, statuses []change.Status) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.leftBehind == nil {
		d.leftBehind = map[string][]change.Status{}
	}
	d.leftBehind[source] = statuses
}

// sourceNames lists those that the process runs.
func (d *Daemon) sourceNames(cfg *config.Config) []string {
	if d.Only == nil {
		return cfg.SourceNames()
	}
	return slices.Sorted(maps.Keys(d.Only))
}
