package pipeline

import (
	"context"
	"sync"

	"cdcd/internal/buffer"
	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// topicExclusions remembers what the configuration excludes, by the names that capture last knew.
type topicExclusions struct {
	branch *branch

	mu     sync.Mutex
	config *config.Config
	found  *capture.Exclusions
}

// current returns nil if the configuration excludes nothing.
func (e *topicExclusions) current(ctx context.Context, topic *buffer.Topic) (*capture.Exclusions, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	cfg := e.branch.config()
	if !cfg.Excludes() {
		return nil, nil
	}
	if cfg == e.config {
		return e.found, nil
	}
	tail, err := topic.Tail(ctx)
	if err != nil {
		return nil, err
	}
	found, err := capture.NewExclusions(cfg, tail.State)
	if err == nil {
		e.config, e.found = cfg, found
	}
	return found, err
}

// withholder returns an applier's Withheld. It remembers each table's last answer, since it is asked at every step.
func (b *branch) withholder(exclusions *capture.Exclusions) func(change.FeedID, *change.Schema) []int {
	type answer struct {
		schema  *change.Schema
		columns []int
	}
	last := map[change.FeedID]answer{}
	return func(feed change.FeedID, schema *change.Schema) []int {
		if last[feed].schema == schema {
			return last[feed].columns
		}
		columns := exclusions.Columns(feed, schema)
		if columns != nil && last[feed].columns == nil {
			b.log.Info("records in Kafka hold a column that is now excluded; it is applied as NULL",
				"table", feed, "column", schema.Columns[columns[0]].Name)
		}
		last[feed] = answer{schema, columns}
		return columns
	}
}
