package pipeline

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// capturer is what one part remembers from one attempt at capturing to the next.
type capturer struct {
	branch  *branch
	options capture.Options
	// config is that of the last attempt.
	config *config.Config
	// edit is nil once it has been stored.
	edit Edit
}

func (b *branch) newCapturer(edit Edit) *capturer {
	options := capture.Options{
		Once:         b.once,
		NewSource:    b.newSource,
		Mispredicted: map[change.Misprediction]bool{},
		Contradicted: b.contradictions.latest,
		Peers:        b.peers,
		Sharing:      len(b.daemon.sourceNames(b.daemon.config())),
	}
	return &capturer{branch: b, options: options, edit: edit}
}

// storeEdit has the edit, if one is still due, stored as a batch of its own.
func (c *capturer) storeEdit(state change.State, store func(*change.Batch) error) error {
	if c.edit == nil {
		return nil
	}
	changed, err := c.edit(state)
	if err != nil {
		return err
	}
	if err := store(&change.Batch{State: changed}); err != nil {
		return err
	}
	c.edit = nil
	return nil
}

// pump runs capture from a state into a consumer. One batch is built while another waits.
func (c *capturer) pump(
	ctx context.Context, cfg *config.Config, state change.State, consume func(context.Context, <-chan *change.Batch) error,
) error {
	if cfg != c.config { // other options may be the cure
		c.config, c.options.Unencodable = cfg, map[change.FeedID]string{}
	}
	options := c.options
	batches := make(chan *change.Batch, 1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(batches)
		err := capture.Run(ctx, cfg, state, options, batches, c.branch.log)
		if cause, ok := errors.AsType[*change.FeedError](err); ok && options.Unencodable[cause.Feed] == "" {
			options.Unencodable[cause.Feed] = cause.Reason
			return errAgain
		}
		return err
	})
	group.Go(func() error { return consume(ctx, batches) })
	return group.Wait()
}

// accepted follows a stored checkpoint. NewSource was meant for the server in it, and not for a later one.
func (c *capturer) accepted(cfg *config.Config) {
	c.options.NewSource = false
	c.branch.accept(cfg)
}
