package sink

import (
	"context"
	"fmt"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// Inlet is the way by which rows of one schema enter a table. A merged table has one for each variant, and any other
// has only one.
type Inlet struct {
	table *Table
	// variant and ignored are as in chain.History.View.
	variant int
	ignored []int

	// The statements are kept until the history is edited, and merge until a step has another period.
	terms       *chain.Terms
	staging     *chain.Staging
	merge       *chain.Merge
	mergePeriod change.Period
}

type inletKey struct {
	variant int
	ignored string
}

// Inlet returns that of a shard with a binding or, given nil, that of a table which is not merged.
func (t *Table) Inlet(binding *chain.Binding, ignored ...int) *Inlet {
	var key inletKey
	if binding != nil {
		key.variant = binding.Variant
	}
	if ignored != nil {
		key.ignored = fmt.Sprint(ignored)
	}
	if t.inlets[key] == nil {
		t.inlets[key] = &Inlet{table: t, variant: key.variant, ignored: ignored}
	}
	return t.inlets[key]
}

// Terms spells the history as the inlet's rows meet it.
func (in *Inlet) Terms() *chain.Terms {
	switch t := in.table; {
	case in.terms != nil:
	case t.sharing == nil:
		in.terms = t.Terms()
	default:
		in.terms = chain.NewTerms(t.history.View(in.variant, in.ignored), t.version)
	}
	return in.terms
}

// schema is that of its rows in the stage, where those of a merged table have their shard too.
func (in *Inlet) schema() *change.Schema { return in.Terms().History.Schema }

func (in *Inlet) stagingSQL() *chain.Staging {
	if in.staging == nil {
		in.staging = chain.NewStaging(in.Terms())
	}
	return in.staging
}

func (in *Inlet) mergeSQL(period change.Period) *chain.Merge {
	if in.merge == nil || in.mergePeriod != period {
		in.merge, in.mergePeriod = chain.NewMerge(in.Terms(), period), period
	}
	return in.merge
}

// Collecting returns the statements on a snapshot of the inlet's source.
func (in *Inlet) Collecting(snapshot *chain.Snapshot) chain.Collecting {
	return chain.Collecting{Terms: in.Terms(), Snapshot: snapshot}
}

// clearStage readies the table that holds a step's rows on their way into the history, for some bytes of them.
func (in *Inlet) clearStage(tx *pg.Tx, bytes int) {
	tx.Scratch(pg.ScratchTable{Name: in.Terms().Stage, Columns: in.Terms().StageColumns}, bytes)
}

// Receive is the one door by which rows of the stream enter PostgreSQL. Those of a snapshot join that snapshot, and
// all others take the place of what the stage holds. Whatever must not reach a history can be kept out here.
func (in *Inlet) Receive(ctx context.Context, tx *pg.Tx, step *change.Step, snapshot *chain.Snapshot) error {
	var into string
	switch step.Kind {
	case change.KindSnapshotRows:
		into = in.Collecting(snapshot).RowsTarget()
	case change.KindSnapshotUndo:
		into = in.Collecting(snapshot).CorrectionsTarget()
		snapshot.Corrected = true
	case change.KindLoad:
		into = in.stagingSQL().LoadTarget()
		in.clearStage(tx, len(step.Rows))
	default:
		into = in.stagingSQL().CopyTarget()
		in.clearStage(tx, len(step.Rows))
	}
	copied, err := tx.CopyRows(ctx, into, step.Rows)
	if step.Kind == change.KindSnapshotRows {
		snapshot.Rows += copied
	}
	return err
}

// Conform readies a table with rows of the stream for the history. It gives their raw values the history's names, and
// returns the reason to stop if one has a value that a narrow column would change.
func (in *Inlet) Conform(ctx context.Context, tx *pg.Tx, rows string) error {
	history := in.Terms().History
	if keys := history.RawKeys(); keys != nil {
		tx.Queue(chain.RenameRawValues(rows, keys))
	}
	for _, wide := range history.Narrow() {
		found, err := tx.Exists(ctx, in.stagingSQL().FindUnfit(rows, wide))
		if found || pg.Is(err, pg.DataException) {
			return unfitValue("a value no longer fits: " + in.table.notice)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unfitValue is a fault of the feed whose row has it, and goes once the column can be widened.
type unfitValue string

func (u unfitValue) Error() string { return string(u) }
