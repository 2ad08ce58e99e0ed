package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"

	"cdcd/internal/buffer"
	"cdcd/internal/config"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
	"cdcd/internal/status"
)

// branch is a process's work for one source. Branches have a lease, lanes and a topic of their own, so none waits for
// another.
type branch struct {
	daemon *Daemon
	role   role
	// name is the source's, and catalog is empty until the source has been placed.
	name     string
	catalog  catalog.Branch
	log      *slog.Logger
	observer Observer
	// These are the daemon's. newSource and reseed are cleared once they have been acted on.
	once, newSource, reseed bool

	contradictions contradictions

	mu sync.Mutex
	// view is the daemon's configuration whole as the source sees it.
	whole, view *config.Config
}

func (d *Daemon) newBranch(name string, r role) *branch {
	b := &branch{
		daemon: d, role: r, name: name, catalog: d.Only[name], log: d.Log, observer: d.Observer,
		once: d.Once, newSource: d.NewSource, reseed: d.Reseed,
	}
	if name != "" {
		b.log, b.observer = d.Log.With("source", name), sourceObserver{d.Observer, name}
	}
	return b
}

// config returns the same pointer until the daemon's changes.
func (b *branch) config() *config.Config {
	whole := b.daemon.config()
	b.mu.Lock()
	defer b.mu.Unlock()
	if whole != b.whole {
		b.whole, b.view = whole, buffer.InSlot(whole.For(b.name), b.catalog.Slot())
	}
	return b.view
}

// accept notes that a result of config has worked.
func (b *branch) accept(view *config.Config) {
	b.mu.Lock()
	whole, current := b.whole, view == b.view
	b.mu.Unlock()
	if current {
		b.daemon.noteTried(whole, b.name, true)
	}
}

func (b *branch) bothHalves() bool { return b.role.captures && b.role.applies }

func (b *branch) connect(ctx context.Context) (*pg.Conn, error) {
	return pg.Connect(ctx, b.daemon.config().Sink)
}

// run finds the source's place, and does the role's work there.
func (b *branch) run(ctx context.Context) error {
	if b.catalog == "" {
		err := b.retry(ctx, b.role.part, b.place)
		if errors.Is(err, errUnplaced) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return b.role.work(b, ctx)
}

func (b *branch) runBothHalves(ctx context.Context, edit Edit) error {
	run := b.runDirect
	if b.config().Kafka != nil {
		run = b.runThroughKafka
	}
	known := b.contradictions.latest()
	if err := run(ctx, edit); err != nil || maps.Equal(known, b.contradictions.latest()) {
		return err
	}
	// Capture ends before the last batches are applied, so it may not have heard what they showed.
	b.newSource, b.reseed = false, false
	return run(ctx, nil)
}

// sourceObserver tells an observer which source is meant.
type sourceObserver struct {
	all    Observer
	source string
}

func (o sourceObserver) Applied(traffic status.Traffic) {
	traffic.Source = o.source
	o.all.Applied(traffic)
}

func (o sourceObserver) Captured(traffic status.Traffic) {
	traffic.Source = o.source
	o.all.Captured(traffic)
}

func (o sourceObserver) Outage(part string, err error) { o.all.Outage(part+" "+o.source, err) }

func (o sourceObserver) Standby(part string, waiting bool) { o.all.Standby(part+" "+o.source, waiting) }
