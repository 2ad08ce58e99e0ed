// Package admin does to histories what operators ask for: import, rewind, verify and show. A daemon may be running.
package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Selection is some feeds, by their branches. It has all the shards of any merged history among them.
type Selection map[catalog.Branch][]change.FeedID

// Branches lists them in the order in which their locks are taken.
func (s Selection) Branches() []catalog.Branch { return slices.Sorted(maps.Keys(s)) }

// selected is one of those feeds as it is stored.
type selected struct {
	branch catalog.Branch
	*catalog.Entry
}

// histories reads the feeds, and groups them by their histories.
func (s Selection) histories(ctx context.Context, tx *pg.Tx) (histories [][]selected, err error) {
	byKey := map[catalog.HistoryKey][]selected{}
	for _, branch := range s.Branches() {
		entries, err := branch.Entries(ctx, tx, s[branch]...)
		if err != nil {
			return nil, err
		}
		for _, name := range s[branch] {
			if entries[name] == nil {
				return nil, fmt.Errorf("%s: %w", name, sink.ErrUnknownTable)
			}
			byKey[branch.HistoryOf(name)] = append(byKey[branch.HistoryOf(name)], selected{branch, entries[name]})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		histories = append(histories, byKey[key])
	}
	return histories, nil
}

// fence has the appliers of their branches wait for the transaction, and start afresh after it.
func (s Selection) fence(ctx context.Context, tx *pg.Tx) error {
	for _, branch := range s.Branches() {
		if err := branch.FenceAppliers(ctx, tx, s[branch]); err != nil {
			return err
		}
	}
	return nil
}

// findVersioned returns a feed whose history has been loaded and keeps versions.
func findVersioned(
	ctx context.Context, tx *pg.Tx, branch catalog.Branch, name change.FeedID,
) (*catalog.Entry, error) {
	entries, err := branch.Entries(ctx, tx, name)
	if err != nil {
		return nil, err
	}
	entry := entries[name]
	if entry == nil {
		return nil, checkVersioned(name, nil)
	}
	if err := checkVersioned(name, &entry.Layout); err != nil {
		return nil, err
	}
	return entry, nil
}

// checkVersioned refuses a history that is nil, has not been loaded or keeps no versions.
func checkVersioned(name change.FeedID, history *chain.History) error {
	switch name = change.HistoryOf(name); {
	case history == nil || !history.Loaded:
		return change.Refuse("%s has not been loaded yet; run cdcd run first", name)
	case !history.Versioned():
		return config.Errorf("%s has mode %s, and keeps no versions", name, history.Mode())
	}
	return nil
}

// Fault is one kind of broken chain.
type Fault struct {
	Kind  string
	Count int64
	// Key is one that has the fault.
	Key string
}
