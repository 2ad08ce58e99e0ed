package sink

import (
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// books holds what a transaction has yet to store of its feeds. One batch may change thousands, and a statement for
// each would cost more than their rows.
type books struct {
	// touched holds every feed that it has served.
	touched  map[*feed]bool
	statuses map[catalog.FeedRef]*change.Status
	// completed holds the feeds whose first day is complete, and begun the shards that have had their first content.
	completed catalog.Feeds
	begun     []*feed
}

func (b *books) setStatus(tx *pg.Tx, f *feed, status *change.Status) {
	if b.statuses == nil {
		b.statuses = map[catalog.FeedRef]*change.Status{}
	}
	b.statuses[f.stored.Ref] = status
	if f.setStatus(tx, status) {
		b.completed = append(b.completed, f.stored.Ref)
	}
}

// store queues all that is unsaved.
func (b *books) store(tx *pg.Tx) {
	var shards []*catalog.Feed
	for f := range b.touched {
		if f.shardUnsaved {
			shards, f.shardUnsaved = append(shards, &f.stored), false
		}
	}
	catalog.SaveShards(tx, shards)
	catalog.SetStatuses(tx, b.statuses)
	b.completed.BeginScrutiny(tx)
	b.beginSpans(tx)
	b.statuses, b.completed = nil, nil
}

func (b *books) beginSpans(tx *pg.Tx) {
	type kind struct {
		table   *Table
		variant int
		day     string
	}
	alike := map[kind]catalog.Feeds{}
	for _, f := range b.begun {
		k := kind{f.table, f.stored.Binding.Variant, f.stored.Began}
		alike[k] = append(alike[k], f.stored.Ref)
	}
	for k, feeds := range alike {
		feeds.BeginSpans(tx, k.day, k.table.history.SpanColumns(k.variant)...)
	}
	b.begun = nil
}
