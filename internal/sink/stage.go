package sink

import (
	"context"

	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// stagedRowBytes is a guess, for rows that reach the stage without passing through this process.
const stagedRowBytes = 100

// stagedRows counts the rows in the stage.
type stagedRows struct {
	upserts, deletes, samples int64
	// claims is set if the rows' numbers say what the source held under their keys. The other fields count
	// the rows by that, where the table must agree.
	claims                                        bool
	presentUpserts, absentUpserts, presentDeletes int64
}

func countRows(rows []byte, columns int) stagedRows {
	counts := stagedRows{claims: true}
	fields := make([][]byte, columns+1)
	for len(rows) > 0 {
		op, claim, rest, ok := change.SplitChange(rows, fields)
		if !ok { // COPY has refused such rows already
			break
		}
		counts.add(op, claim)
		rows = rest
	}
	return counts
}

func (n *stagedRows) add(op change.Op, claim int64) {
	switch op {
	case change.OpSample:
		n.samples++
	case change.OpDelete:
		n.deletes++
		if claim == change.KeyPresent {
			n.presentDeletes++
		}
	default:
		n.upserts++
		switch claim {
		case change.KeyPresent:
			n.presentUpserts++
		case change.KeyAbsent:
			n.absentUpserts++
		}
	}
}

// screenChanges readies staged changes for a merge: it checks the samples, and cuts the rows to the slice.
func (d *delivery) screenChanges(ctx context.Context, tx *pg.Tx, step *change.Step) (stagedRows, error) {
	schema, sql := d.inlet.schema(), d.inlet.stagingSQL()
	rows := countRows(step.Rows, len(schema.Columns))
	if rows.samples > 0 {
		differing, err := tx.Exec(ctx, sql.CompareSamples())
		if err != nil {
			return rows, err
		}
		d.lead().contradictions += differing.Int(0)
	}
	if schema.Options.Where != "" {
		left, err := tx.Exec(ctx, sql.LeaveSlice())
		if err != nil {
			return rows, err
		}
		// A row outside the slice has no version, so only a key that should be absent can contradict.
		rows = stagedRows{upserts: rows.upserts - left.Affected, deletes: rows.deletes + left.Affected, claims: true}
	}
	if schema.Unenforced && step.Kind == change.KindChanges {
		return rows, d.lead().refuseDuplicate(ctx, tx, sql.FindDuplicate())
	}
	return rows, nil
}

// screenEvents readies staged events for a merge: it checks that the key stayed unique, and leaves one row for each.
func (d *delivery) screenEvents(ctx context.Context, tx *pg.Tx, step *change.Step) (stagedRows, error) {
	sql := d.inlet.stagingSQL()
	// Only capture knows which departed rows must equal their open versions, and repeats those as samples.
	if countRows(step.Rows, len(d.inlet.schema().Columns)).samples > 0 {
		differing, err := tx.Exec(ctx, sql.CompareDepartedSamples())
		if err != nil {
			return stagedRows{}, err
		}
		d.lead().contradictions += differing.Int(0)
	}
	perKey, err := tx.Exec(ctx, sql.CountRowsPerKey())
	if err != nil {
		return stagedRows{}, err
	}
	most, fewest := perKey.Int(0), perKey.Int(1)
	if most > 1 {
		return stagedRows{}, d.lead().refuse(duplicateKey(d.lead().incomingSchema()))
	}
	if fewest < 0 { // a row departed that the table did not have
		d.lead().contradictions++
	}
	last, err := tx.Exec(ctx, sql.KeepLastEvents())
	if err != nil {
		return stagedRows{}, err
	}
	return stagedRows{upserts: last.Int(0), deletes: last.Int(1)}, nil
}

// refuseDuplicate stops the feed if a query finds a row.
func (f *feed) refuseDuplicate(ctx context.Context, tx *pg.Tx, query string) error {
	found, err := tx.Exists(ctx, query)
	if found {
		return f.refuse(duplicateKey(f.incomingSchema()))
	}
	return err
}
