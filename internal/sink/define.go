package sink

import (
	"context"
	"fmt"

	"cdcd/internal/chain"
	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// definer creates a table, and changes its columns.
type definer struct{ table *Table }

// create makes the table, with the views and functions beside it. It holds nothing until its first load.
func (d definer) create(tx *pg.Tx, first catalog.FeedRef, schema *change.Schema, period change.Period) error {
	t := d.table
	newHistory, mergedName := chain.New, ""
	if t.sharing != nil {
		newHistory, mergedName = chain.NewMerged, config.PlainName(change.HistoryOf(t.name))
	}
	history, err := newHistory(int(first), schema, period)
	if err != nil {
		return err
	}
	*t.Edit() = history
	// Appliers of other lanes may want the same schema at the same moment.
	name := chain.SchemaName(schema.Options)
	tx.Queue(fmt.Sprintf("%s WHERE to_regnamespace(%s) IS NULL", pg.SchemaLock.Take(), quote.Text(name)),
		// Locking a table makes the session see what the other has committed. The advisory lock does not.
		"SAVEPOINT fresh; SELECT FROM pg_namespace LIMIT 0; ROLLBACK TO fresh; RELEASE fresh",
		"CREATE SCHEMA IF NOT EXISTS "+name, t.ddl().CreateTable())
	t.Ref().Add(tx, t.key, t.Terms().Table, mergedName)
	if t.sharing == nil {
		catalog.Feeds{first}.BeginSpans(tx, history.LiveFrom, history.Columns...)
	}
	if history.Versioned() {
		tx.Queue(chain.CreateQueries(t.Terms())...)
	}
	return nil
}

// evolve carries a table that is not merged over to another schema, from a period on.
func (d definer) evolve(ctx context.Context, tx *pg.Tx, schema *change.Schema, period change.Period) error {
	t := d.table
	day := t.history.Date(period)
	t.scribe.KeepForRewind(tx, day, &t.history)
	next, plan := chain.Evolve(t.history, schema, day)
	next.NoteColumnChanges(&t.history, period)
	t.scribe.EndSpans(tx, day, plan.Ended)
	catalog.Feeds{t.scribe}.BeginSpans(tx, day, plan.Begun...)
	return d.alter(ctx, tx, next, plan)
}

// Restore brings back the columns that a table which is not merged had before a day. It may leave the open versions
// without indexes.
func (t *Table) Restore(ctx context.Context, tx *pg.Tx, earlier chain.History, day string) error {
	next, plan := chain.Restore(t.history, earlier)
	if !next.IndexedOnKey() {
		reindexing := next.Unindex()
		tx.Queue(chain.DDL{Terms: chain.NewTerms(next, t.version)}.Reindex(reindexing)...)
	}
	t.scribe.RewindSpans(tx, day)
	if day <= next.LiveFrom { // that has removed even the first spans
		for i := range next.Live {
			catalog.Feeds{t.scribe}.BeginSpans(tx, next.LiveFrom, next.LiveColumn(i))
		}
	}
	return definer{t}.alter(ctx, tx, next, plan)
}

// alter carries out the plan that leads to the next history. What takes long comes first, before readers are
// locked out.
func (d definer) alter(ctx context.Context, tx *pg.Tx, next chain.History, plan chain.Plan) error {
	t := d.table
	tx.Queue("LOCK " + t.Terms().Table + " IN ROW EXCLUSIVE MODE") // an import must not store the old description
	defaults, err := decodeFills(ctx, tx, plan.Added)
	if err != nil {
		return err
	}
	if err := d.renameRawValues(ctx, tx, plan); err != nil {
		return err
	}
	wide := next.Narrow()
	widened, err := t.widen(ctx, tx, wide)
	if err != nil {
		return err
	}
	if widened {
		next.Widen(wide)
		next.Files = nil
	}

	changesViews := next.Versioned() && (plan.Masks || next.Schema.Options.Recent != t.history.Schema.Options.Recent)
	if !plan.AltersColumns() && !changesViews && plan.Begun == nil && plan.Ended == nil {
		*t.Edit() = next
		return t.ReplaceFunctions(ctx, tx)
	}
	if err := lockOf(t).lockOutReaders(ctx, tx, 0); err != nil {
		return err
	}
	return d.remakeQueriesAround(ctx, tx, plan.Dropped != nil, func() error {
		*t.Edit() = next
		tx.Queue(t.ddl().Alter(plan, defaults))
		t.Ref().RenameInSpans(tx, plan.Renamed) // only now has every other applier committed the spans that it was adding
		return nil
	})
}

func (d definer) renameRawValues(ctx context.Context, tx *pg.Tx, plan chain.Plan) error {
	t := d.table
	if plan.RawKeys == nil {
		return nil
	}
	if err := t.unlessSlow(ctx, tx, "its columns are being changed"); err != nil {
		return err
	}
	tx.SetPlan(pg.Freely)
	renamed, err := tx.Exec(ctx, chain.RenameRawValues(t.Terms().Table, plan.RawKeys))
	tx.SetPlan(pg.ByIndex)
	if renamed.Affected > 0 {
		t.writtenIn = tx
	}
	return err
}

// remakeQueriesAround runs a change of the table's columns, and then brings its views and functions up to date. With
// dropViews, the views are out of the way meanwhile, and get their grants back.
func (d definer) remakeQueriesAround(ctx context.Context, tx *pg.Tx, dropViews bool, alter func() error) error {
	t := d.table
	if !t.history.Versioned() {
		if err := alter(); err != nil {
			return err
		}
		return tx.Run(ctx)
	}
	var grants pg.Result
	if dropViews {
		var err error
		if grants, err = tx.Exec(ctx, t.ddl().ListGrants()); err != nil {
			return err
		}
		tx.Queue(t.ddl().DropViews())
	}
	if err := alter(); err != nil {
		return err
	}
	queries, err := catalog.Queries(ctx, tx, t.Terms())
	if err != nil {
		return err
	}
	tx.Queue(queries.Views(t.history.Invoker))
	tx.Queue(queries.Functions()...)
	return tx.Run(ctx, grants.Texts()...)
}

// decodeFills returns, by column number, the text of what the existing rows show in new columns.
func decodeFills(ctx context.Context, tx *pg.Tx, added []chain.Addition) (map[int]string, error) {
	texts := map[int]string{}
	for _, addition := range added {
		if addition.Fill == nil {
			continue
		}
		text, err := tx.Decode(ctx, addition.Column.Type, addition.Fill)
		if err != nil {
			return nil, err
		}
		texts[addition.Column.Number] = text
	}
	return texts, nil
}
