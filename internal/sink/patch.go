package sink

import (
	"context"
	"fmt"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

var patchesTable = pg.ScratchTable{Name: chain.PatchesTable, Columns: chain.PatchesColumns}

// pass is one feed's share of a patch.
type pass struct {
	delivery *delivery
	chain.Pass
	// expected is the number of rows that the source is known to have updated. It is 0 for a cascade.
	expected int64
}

func (p pass) statements() chain.Patching {
	return chain.Patching{Terms: p.delivery.inlet.Terms(), Pass: p.Pass}
}

// applyPatch changes the rows that a step picks, and follows its foreign keys level by level. The children of
// each level's rows are found before those rows change.
func (a *Applier) applyPatch(ctx context.Context, tx *pg.Tx, d *delivery, step *change.Step) error {
	// Even a child that loses no row notes the day, since a replay needs them all.
	for _, name := range step.Patch.Children() {
		child := a.feeds[name]
		if child == nil {
			return fmt.Errorf("%s: %w", name, ErrUnknownTable)
		}
		if err := a.serve(ctx, tx, child, step); err != nil {
			return err
		}
		child.table.writtenIn = tx
	}
	first := pass{delivery: d, Pass: chain.FirstPass(step.Patch)}
	if history := d.inlet.Terms().History; history.Merged() {
		first.Pass = first.InShards(history)
	}
	if step.Patch.MustMatch && first.Assigns {
		first.expected = countMatches(step.Rows, len(d.inlet.schema().Columns))
	}
	if err := d.stage(ctx, tx, step); err != nil {
		return err
	}
	tx.Scratch(patchesTable, len(step.Rows))
	tx.Queue(first.statements().Begin())

	passes := []pass{first}
	for n := 0; n < len(passes); n++ {
		p := passes[n]
		children, err := a.passOn(ctx, tx, p, step.Patch.Links, len(passes))
		if err == nil {
			err = p.apply(ctx, tx, step.Period)
		}
		if err != nil {
			return &otherFeedsError{p.delivery.lead(), err}
		}
		passes = append(passes, children...)
	}
	return nil
}

// countMatches counts the patches in a step's rows.
func countMatches(rows []byte, columns int) (matches int64) {
	fields := make([][]byte, columns+1)
	for len(rows) > 0 {
		op, _, rest, ok := change.SplitChange(rows, fields)
		if !ok { // COPY refuses such rows
			break
		}
		if op == change.OpMatch {
			matches++
		}
		rows = rest
	}
	return matches
}

// passOn returns the passes that one causes in its children, numbered from next on.
func (a *Applier) passOn(ctx context.Context, tx *pg.Tx, p pass, links []change.Link, next int) ([]pass, error) {
	var children []pass
	for _, link := range links {
		caused, ok := p.Along(link, next+len(children))
		if !ok || link.Parent != p.delivery.lead().stored.Name {
			continue
		}
		child := a.feeds[link.Child]
		if child.isOrphan() {
			continue
		}
		caused.Shard = child.stored.ShardName
		reached, err := tx.Exec(ctx, p.statements().PassOn(link, caused))
		if err != nil {
			return nil, err
		}
		tx.Scratched(chain.PatchesTable, int(reached.Affected)*stagedRowBytes)
		if reached.Affected > 0 {
			children = append(children, pass{delivery: child.delivery(), Pass: caused})
		}
	}
	return children, nil
}

// apply stages the rows that the pass picks, and merges them like any others.
func (p pass) apply(ctx context.Context, tx *pg.Tx, period change.Period) error {
	sql := p.statements()
	p.delivery.inlet.clearStage(tx, 0)
	var deletes, upserts pg.Result
	var err error
	if sql.EndsKeys() {
		deletes, err = tx.Exec(ctx, sql.StageDeletes())
		if err != nil {
			return err
		}
	}
	if p.Assigns {
		upserts, err = tx.Exec(ctx, sql.StageUpserts())
		if err != nil {
			return err
		}
	}
	p.delivery.lead().contradictions += max(0, p.expected-upserts.Affected)
	tx.Scratched(sql.Stage, int(deletes.Affected+upserts.Affected)*stagedRowBytes)
	rows := stagedRows{upserts: upserts.Affected, deletes: deletes.Affected}
	if err := p.delivery.merge(ctx, tx, period, rows); err != nil {
		return err
	}
	return tx.Settle(ctx)
}
