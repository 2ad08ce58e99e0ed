package pipeline

import (
	"context"
	"maps"
	"sync"

	"cdcd/internal/change"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
)

// contradictions carries word from the appliers of a process to its capture, which reads the tables
// again. Where the process does not capture, nobody listens, and the tables wait for verify --repair.
type contradictions struct {
	mu sync.Mutex
	// episodes holds each feed's latest.
	episodes map[change.FeedID]int64
}

// note reports whether an episode is new.
func (c *contradictions) note(found catalog.Contradiction) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.episodes[found.Feed] == found.Episode {
		return false
	}
	if c.episodes == nil {
		c.episodes = map[change.FeedID]int64{}
	}
	c.episodes[found.Feed] = found.Episode
	return true
}

func (c *contradictions) latest() map[change.FeedID]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.episodes)
}

// watchContradictions passes on those that an applier's feeds have, and those that it finds from now on.
func (b *branch) watchContradictions(ctx context.Context, applier *sink.Applier) error {
	applier.Contradicted = b.onContradiction
	unmended, err := applier.Contradictions(ctx)
	for _, found := range unmended {
		b.onContradiction(found)
	}
	return err
}

func (b *branch) onContradiction(found catalog.Contradiction) {
	if !b.contradictions.note(found) {
		return
	}
	fix := "run cdcd verify --repair"
	if b.bothHalves() {
		fix = "the table is read again, at most once a day"
	}
	b.log.Error("the binlog contradicts the history, so a change was missed; see cdcd.gaps",
		"table", found.Feed, "fix", fix)
}
