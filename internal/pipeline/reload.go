package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"

	"cdcd/internal/config"
)

// reloads holds the configuration that a daemon goes by.
//
// A new one takes effect as after a restart, from the stored checkpoint, but within the process: the lease stays, and
// so do the retries of parked feeds. Only another sink, another Kafka or other sources end those too.
type reloads struct {
	mu sync.Mutex
	// current is nil until the first reload. fallback is the last that worked, while current has yet to.
	current, fallback *config.Config
	// changed is closed, and replaced, when current changes. So is moved, if that takes it to other servers.
	changed, moved chan struct{}
	// tried holds the sources that have had their chance to object to current, and whether it has worked for them.
	tried map[string]bool
}

func (d *Daemon) config() *config.Config {
	d.reloads.mu.Lock()
	defer d.reloads.mu.Unlock()
	return cmp.Or(d.reloads.current, d.Config)
}

// Reload makes a running daemon go by another configuration. If the stored history rules that out, it logs why, and
// goes back to the one before.
func (d *Daemon) Reload(cfg *config.Config) error {
	if cfg.Name != d.Config.Name {
		return config.Errorf("name: cannot change in a reload, since %s is another pipeline; change it back", cfg.Name)
	}
	r := &d.reloads
	r.mu.Lock()
	defer r.mu.Unlock()
	before := cmp.Or(r.current, d.Config)
	r.fallback = cmp.Or(r.fallback, before)
	r.replace(before, cfg)
	return nil
}

func (r *reloads) replace(before, next *config.Config) {
	r.current, r.tried = next, nil
	renew := func(c *chan struct{}) {
		if *c != nil {
			close(*c)
		}
		*c = nil
	}
	sameSources := slices.Equal(before.SourceNames(), next.SourceNames())
	if before.Sink != next.Sink || !reflect.DeepEqual(before.Kafka, next.Kafka) || !sameSources {
		renew(&r.moved)
	}
	renew(&r.changed)
}

// watch returns one of the two channels.
func (r *reloads) watch(c *chan struct{}) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if *c == nil {
		*c = make(chan struct{})
	}
	return *c
}

// noteTried notes that a configuration has worked for a source, or that the source is out of reach and cannot say. It
// is in force once all have been heard, and it has worked for any.
func (d *Daemon) noteTried(cfg *config.Config, source string, worked bool) {
	r := &d.reloads
	r.mu.Lock()
	defer r.mu.Unlock()
	if cfg != cmp.Or(r.current, d.Config) || r.tried[source] {
		return
	}
	if r.tried == nil {
		r.tried = map[string]bool{}
	}
	r.tried[source] = worked
	allHeard := len(r.tried) == len(d.sourceNames(cfg))
	if r.fallback == nil || !allHeard || !slices.Contains(slices.Collect(maps.Values(r.tried)), true) {
		return
	}
	r.fallback = nil
	d.Log.Info("the new configuration is in force")
	if d.Reconfigured != nil {
		d.Reconfigured(cfg)
	}
}

func (d *Daemon) hasTried(source string) bool {
	d.reloads.mu.Lock()
	defer d.reloads.mu.Unlock()
	_, heard := d.reloads.tried[source]
	return heard
}

// revert goes back to the last configuration that worked, if the present one is new.
func (d *Daemon) revert() bool {
	r := &d.reloads
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fallback == nil {
		return false
	}
	r.replace(r.current, r.fallback)
	r.fallback = nil
	return true
}

// untilReload runs work, and ends it with errAgain at a reload, or at a signal on a channel.
func (b *branch) untilReload(ctx context.Context, other <-chan struct{}, work func(context.Context) error) error {
	reloads := &b.daemon.reloads
	return until(ctx, reloads.watch(&reloads.changed), other, work)
}

func until(parent context.Context, one, other <-chan struct{}, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(parent)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-one:
		case <-other:
		case <-ctx.Done():
			return
		}
		cancel(errAgain)
	})
	err := work(ctx)
	cancel(nil)
	watcher.Wait()
	overtaken := errors.Is(context.Cause(ctx), errAgain)
	select {
	case <-one: // the work may have failed by what it closed for, before the watcher woke
		overtaken = overtaken || err != nil
	default:
	}
	if parent.Err() == nil && overtaken {
		return errAgain
	}
	return err
}
