package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/pipeline"
	"cdcd/internal/poll"
	"cdcd/internal/sink/admin"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
	"cdcd/internal/status"
)

// Forgotten is one history's part in forgetting.
type Forgotten struct {
	admin.Forgotten
	// Source names its table or, if it is merged, the history.
	Source string
	// Configured is set if it will be loaded again.
	Configured bool
}

// Forget says what goes with a table's histories and, with act, drops them.
func (o *Operator) Forget(ctx context.Context, name string, act bool) ([]Forgotten, error) {
	conn, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	f, err := o.find(ctx, conn, []string{name})
	if err != nil {
		return nil, err
	}
	if err := f.refuseSingleShards("forget"); err != nil {
		return nil, err
	}
	tx := conn.Begin(pg.ReadCommitted)
	histories, err := admin.PlanForgetting(ctx, tx, selectionOf(f.tables))
	if err := cmp.Or(err, tx.Rollback(ctx)); err != nil {
		return nil, err
	}
	var plan []Forgotten
	var order int64
	for _, history := range histories {
		name := change.HistoryOf(history.Feed)
		writers := filter(f.tables, func(t status.Table) bool { return change.HistoryOf(t.Name) == name })
		part := Forgotten{Forgotten: history, Source: writers[0].Label(), Configured: slices.ContainsFunc(writers, o.selects)}
		if writers[0].IsShard() {
			part.Source = name
		}
		plan, order = append(plan, part), max(order, history.Order)
	}
	if !act {
		return plan, nil
	}
	return plan, o.forget(ctx, conn, f.tables, order)
}

// selects reports whether the configuration sends a table to its history.
func (o *Operator) selects(table status.Table) bool {
	cfg := o.configOf(&table)
	source := capture.TableOf(cfg, table.Name)
	return slices.ContainsFunc(cfg.Select(source.Database, source.Table), func(entry config.Table) bool {
		return entry.Into == change.HistoryOf(table.Name)
	})
}

func (o *Operator) forget(ctx context.Context, conn *pg.Conn, tables []status.Table, order int64) error {
	feeds := selectionOf(tables)
	edit := func(branch catalog.Branch, state change.State) (*change.Batch, error) {
		i := slices.IndexFunc(tables, func(t status.Table) bool { return branchOf(&t) == branch })
		return capture.Forget(o.configOf(&tables[i]), state, feeds[branch], order)
	}
	direct, throughKafka := admin.Selection{}, admin.Selection{}
	for branch, names := range feeds {
		lanes, err := branch.LanesWithoutState(ctx, conn.Autocommit())
		switch {
		case err != nil:
			return err
		case lanes[0].Mark == nil:
			direct[branch] = names
		default:
			throughKafka[branch] = names
		}
	}
	if len(throughKafka) > 0 && o.Config.Kafka == nil {
		return errors.New(`this history last came through Kafka; forget it with the "kafka:" block, ` +
			"or run cdcd run --once without it first")
	}
	if len(direct) > 0 {
		if err := admin.Forget(ctx, conn, direct, order, edit); err != nil {
			return err
		}
	}
	tables = filter(tables, func(t status.Table) bool { return throughKafka[branchOf(&t)] != nil })
	if len(tables) == 0 {
		return nil
	}
	return o.forgetThroughKafka(ctx, conn, tables, edit)
}

// forgetThroughKafka gives the forgetting its place in each stream, so that a rebuild from the topics repeats it.
func (o *Operator) forgetThroughKafka(
	ctx context.Context, conn *pg.Conn, tables []status.Table,
	edit func(catalog.Branch, change.State) (*change.Batch, error),
) error {
	feeds := selectionOf(tables)
	before, err := refsOf(ctx, conn, feeds)
	if err != nil {
		return err
	}
	for _, branch := range feeds.Branches() {
		own := func(state change.State) (*change.Batch, error) { return edit(branch, state) }
		if err := pipeline.Submit(ctx, o.Config, branch, own); err != nil {
			return err
		}
	}
	// A running daemon may be the one to apply it, and then needs a moment to get a parked feed there.
	const patience = 45 * time.Second
	deadline := time.Now().Add(patience)
	return poll.Until(ctx, 100*time.Millisecond, time.Second, func() (bool, error) {
		if err := o.daemonFor(tables...).Apply(ctx); err != nil {
			return false, err
		}
		after, err := refsOf(ctx, conn, feeds)
		for ref, name := range after {
			if before[ref] == "" { // a feed gets another id when it is forgotten
				continue
			}
			if time.Now().After(deadline) {
				return false, Unusable{name + " has not been dropped yet, and will be when it can go on; cdcd status says why"}
			}
			return false, err
		}
		return true, err
	})
}

func refsOf(ctx context.Context, conn *pg.Conn, feeds admin.Selection) (map[catalog.FeedRef]change.FeedID, error) {
	refs := map[catalog.FeedRef]change.FeedID{}
	for branch, names := range feeds {
		entries, err := branch.Entries(ctx, conn.Autocommit(), names...)
		if err != nil {
			return nil, err
		}
		for name, entry := range entries {
			refs[entry.Feed.Ref] = name
		}
	}
	return refs, nil
}
