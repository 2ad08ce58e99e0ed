package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Forgotten is one history's part in forgetting.
type Forgotten struct {
	// Feed is one of those that write it.
	Feed change.FeedID
	// History is empty if its table does not exist.
	History string
	// Versions counts those that its tallies give it.
	Versions int64
	// Order is for the steps that drop it.
	Order int64
}

// PlanForgetting says what goes with some feeds. It refuses while anything of the user's depends on a history.
func PlanForgetting(ctx context.Context, tx *pg.Tx, feeds Selection) (plan []Forgotten, err error) {
	histories, err := feeds.histories(ctx, tx)
	if err != nil {
		return nil, err
	}
	for _, writers := range histories {
		entry := writers[0].Entry
		part := Forgotten{Feed: entry.Feed.Name, Order: max(time.Now().UnixMicro(), entry.Forgotten+1)}
		if entry.Layout.Schema != nil {
			part.History = change.HistoryOf(part.Feed)
			if part.Versions, err = countForgotten(ctx, tx, entry); err != nil {
				return nil, err
			}
		}
		plan = append(plan, part)
	}
	return plan, nil
}

func countForgotten(ctx context.Context, tx *pg.Tx, entry *catalog.Entry) (versions int64, err error) {
	table := sink.NewTable(entry, tx.Version())
	dependents, err := table.Dependents(ctx, tx)
	if err != nil {
		return 0, err
	}
	if dependents != nil {
		return 0, fmt.Errorf("%s is needed by %s; drop that first",
			change.HistoryOf(entry.Feed.Name), strings.Join(dependents, " and "))
	}
	tally, err := table.Ref().SumTallies(ctx, tx, "", "")
	return tally.Opened, err
}

// Forget drops the histories of a pipeline without Kafka. Edit returns the changes that take a branch's feeds out of
// capture's state, and the two commit together.
func Forget(
	ctx context.Context, conn *pg.Conn, feeds Selection, order int64,
	edit func(catalog.Branch, change.State) (*change.Batch, error),
) error {
	tx := conn.Begin(pg.ReadCommitted)
	histories, err := feeds.histories(ctx, tx)
	if err != nil {
		return err
	}
	// Waiting for readers must not hold up the daemon, so their locks come before its fence.
	for _, branch := range feeds.Branches() {
		branch.EndRetries(tx, feeds[branch])
	}
	for _, writers := range histories {
		if err := sink.NewTable(writers[0].Entry, tx.Version()).LockForDrop(ctx, tx); err != nil {
			return sink.ClassifyError(change.HistoryOf(writers[0].Feed.Name), nil, err)
		}
	}
	if err := feeds.fence(ctx, tx); err != nil {
		return err
	}
	if histories, err = feeds.histories(ctx, tx); err != nil {
		return err
	}
	for _, w := range slices.Concat(histories...) {
		catalog.Feeds{w.Feed.Ref}.Unpark(tx)
		if err := sink.Forget(ctx, tx, w.Entry, order); err != nil {
			return sink.ClassifyError(w.Feed.Name, nil, err)
		}
	}
	for _, branch := range feeds.Branches() {
		lanes, err := branch.Lanes(ctx, tx)
		if err != nil {
			return err
		}
		batch, err := edit(branch, lanes[0].State)
		if err != nil {
			return err
		}
		branch.StoreState(tx, 0, batch.State)
		if err := storeStatuses(ctx, tx, branch, batch); err != nil {
			return err
		}
	}
	return tx.Commit(ctx)
}

func storeStatuses(ctx context.Context, tx *pg.Tx, branch catalog.Branch, batch *change.Batch) error {
	entries, err := branch.Entries(ctx, tx)
	statuses := map[catalog.FeedRef]*change.Status{}
	for _, step := range batch.Steps {
		if entry := entries[step.Feed]; step.Status != nil && entry != nil {
			statuses[entry.Feed.Ref] = step.Status
		}
	}
	catalog.SetStatuses(tx, statuses)
	return err
}
