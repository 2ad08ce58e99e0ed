package sink

import (
	"context"

	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// delivery takes rows into a table: those of one feed, or of several shards that have one inlet.
type delivery struct {
	inlet *Inlet
	feeds []*feed
}

func (f *feed) delivery() *delivery { return &delivery{f.inlet(), []*feed{f}} }

// lead is the feed that is given the delivery's errors and contradictions.
func (d *delivery) lead() *feed { return d.feeds[0] }

// join returns one step with the rows of a step of each feed. Those of a shard get its name.
func (d *delivery) join(steps ...*change.Step) *change.Step {
	if d.inlet.table.sharing == nil {
		return steps[0]
	}
	joined, size := *steps[0], 0
	for _, step := range steps {
		size += len(step.Rows)
	}
	joined.Rows = make([]byte, 0, size+size/4)
	columns := len(d.inlet.schema().Columns) - 1
	for i, step := range steps {
		name := change.AppendBytes(nil, []byte(d.feeds[i].stored.ShardName))
		joined.Rows = change.WithLastColumn(joined.Rows, step.Rows, columns, name)
	}
	return &joined
}

// applyRows takes a joined step of KindChanges, KindConfirm, KindEvents or KindLoad.
func (d *delivery) applyRows(ctx context.Context, tx *pg.Tx, step *change.Step) error {
	if len(step.Rows) == 0 {
		return nil
	}
	if err := d.stage(ctx, tx, step); err != nil {
		return err
	}
	var rows stagedRows
	var err error
	switch {
	case step.Kind == change.KindLoad:
		if d.inlet.schema().Options.Where != "" {
			tx.Queue(d.inlet.stagingSQL().CutToSlice())
		}
		return d.writer().add(ctx, tx, step.Period, d.inlet.Terms().Stage)
	case d.inlet.table.history.Appends(): // it has no present rows to hold the changes against
	case step.Kind == change.KindEvents:
		rows, err = d.screenEvents(ctx, tx, step)
	default:
		rows, err = d.screenChanges(ctx, tx, step)
	}
	if err != nil {
		return err
	}
	return d.merge(ctx, tx, step.Period, rows)
}

// stage puts a step's rows into the stage, unless one has a value that the history cannot hold.
func (d *delivery) stage(ctx context.Context, tx *pg.Tx, step *change.Step) error {
	if err := d.inlet.Receive(ctx, tx, step, nil); err != nil {
		return err
	}
	return d.inlet.Conform(ctx, tx, d.inlet.Terms().Stage)
}

// merge has the table's writer apply the stage.
func (d *delivery) merge(ctx context.Context, tx *pg.Tx, period change.Period, rows stagedRows) error {
	contradictions, err := d.writer().merge(ctx, tx, period, rows)
	d.lead().contradictions += contradictions
	return err
}
