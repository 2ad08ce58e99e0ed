package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/config"
)

// serve runs a branch for each source, and again whenever a reload names other servers or is refused.
func (d *Daemon) serve(ctx context.Context, r role) error {
	return repeat(func() error {
		err := until(ctx, d.reloads.watch(&d.reloads.moved), nil, func(ctx context.Context) error { return d.runAll(ctx, r) })
		if isRefusal(err) && d.revert() {
			d.Log.Error("the new configuration is refused, and the old one stays in force", "error", err)
			err = errAgain
		}
		if errors.Is(err, errAgain) {
			d.NewSource, d.Reseed = false, false // they were meant for the servers at the start
		}
		return err
	})
}

// isRefusal reports whether trying again cannot cure an error.
func isRefusal(err error) bool {
	return errors.As(err, new(config.Error)) || errors.As(err, new(change.Refusal))
}

var errNoKafka = config.Errorf(`capture and apply need a "kafka:" block between them; without one, use cdcd run`)

func (d *Daemon) runAll(ctx context.Context, r role) error {
	cfg := d.config()
	if cfg.Kafka == nil && r.captures != r.applies {
		return errNoKafka
	}
	names := d.sourceNames(cfg)
	if len(names) == 1 {
		return d.newBranch(names[0], r).named(ctx)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s := &supervisor{sources: len(names), abort: abort, refused: map[string]error{}}
	errs := make([]error, len(names))
	var branches sync.WaitGroup
	for i, name := range names {
		branches.Go(func() { errs[i] = s.keep(ctx, d.newBranch(name, r)) })
	}
	branches.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(errs...)
}

// named is run with the source's name on its error.
func (b *branch) named(ctx context.Context) error {
	err := b.run(ctx)
	if err == nil || b.name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", b.name, err)
}

// supervisor keeps a source that is refused from ending the others. Two things end them all: a fault that a source
// finds in the configuration as soon as it has it, and a refusal of every source, whose cause is then likely the sink.
type supervisor struct {
	sources int
	abort   context.CancelCauseFunc

	mu sync.Mutex
	// refused holds the sources that are waiting for another try.
	refused map[string]error
}

// refusalPause is how long they wait, unless a reload comes.
const refusalPause = 30 * time.Second

func (s *supervisor) keep(ctx context.Context, b *branch) error {
	d, logged := b.daemon, ""
	for {
		reloaded := d.reloads.watch(&d.reloads.changed)
		err := b.named(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case errors.As(err, new(config.Error)) && !d.hasTried(b.name):
			s.abort(err)
			return err
		case b.once:
			return err
		}
		s.setRefused(b.name, err)
		d.noteTried(d.config(), b.name, false)
		b.observer.Outage(b.role.part, err)
		if err.Error() != logged {
			logged = err.Error()
			b.log.Error("source stopped", "cause", errors.Unwrap(err))
		}
		select {
		case <-time.After(refusalPause):
		case <-reloaded:
		case <-ctx.Done():
			return ctx.Err()
		}
		s.setRefused(b.name, nil)
		b.observer.Outage(b.role.part, nil)
		b.newSource, b.reseed = false, false
	}
}

func (s *supervisor) setRefused(name string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		delete(s.refused, name)
		return
	}
	s.refused[name] = err
	if len(s.refused) == s.sources {
		var all []error
		for _, name := range slices.Sorted(maps.Keys(s.refused)) {
			all = append(all, s.refused[name])
		}
		s.abort(errors.Join(all...))
	}
}
