package admin

import (
	"context"
	"fmt"
	"strings"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// Zipper describes a zipper table that something else has built.
type Zipper struct {
	// Relation has the columns that fill the Given Fields.
	Relation chain.Relation
	Given    []int
	// From and To name the bounds of its versions.
	From, To string
	// Interval is "half-open", "closed", or empty to tell from the chains.
	Interval string
}

// BrokenChains is the error of a zipper table that cannot be adopted.
type BrokenChains []Fault

func (b BrokenChains) Error() string {
	lines := []string{"the zipper table has broken chains; mend them, and import it again"}
	for _, fault := range b {
		lines = append(lines, fmt.Sprintf("  %s: %d, as at key (%s)", fault.Kind, fault.Count, fault.Key))
	}
	return strings.Join(lines, "\n")
}

// Adopt imports the versions of a zipper table that lie before the live history. It returns the number of its
// rows, and of the versions added.
func (m *Import) Adopt(ctx context.Context, z Zipper) (rows, added int64, err error) {
	if calendar := m.table.History().Calendar(); !calendar.Dated() {
		return 0, 0, fmt.Errorf("%s has %s grain, and only days and months can be adopted",
			change.HistoryOf(m.feed.Name), calendar.Grain)
	}
	in := m.NewInput(z.Given)
	if err := in.selectZipper(ctx, z); err != nil {
		return 0, 0, err
	}
	rows = in.Rows
	if err := m.lockHistory(ctx, in); err != nil {
		return 0, 0, err
	}
	bounds, err := in.tx.Exec(ctx, in.sql.FitZipper())
	if err != nil {
		return 0, 0, err
	}
	first, ends, live := bounds.Text(0), bounds.Texts()[1:], m.LiveFrom()
	if first == "" {
		return 0, 0, fmt.Errorf("no version begins before %s, where the live history does", live)
	}
	if _, err := m.period(first); err != nil {
		return 0, 0, err
	}
	for _, end := range ends {
		if err := m.table.EnsureMonthFor(ctx, in.tx, chain.ParseDay(end)); err != nil {
			return 0, 0, err
		}
	}
	run := chain.ImportedDays{First: first, Next: live}
	in.sql.Alone = m.shards.Name != "" && m.table.History().Imported != nil
	m.table.Edit().NoteImport(run)
	added, err = m.mergeRange(ctx, in, run, chain.ParseDay(live), false)
	return rows, added, err
}

// selectZipper takes a zipper table's versions with half-open bounds, unless it has broken chains.
func (in *Input) selectZipper(ctx context.Context, z Zipper) error {
	counts, err := in.tx.Exec(ctx, in.sql.SelectZipper(z.Relation, z.From, z.To), in.sql.CountJoints())
	if err != nil {
		return err
	}
	halfOpen, closed, closedWithinDay, ended := counts.Int(0), counts.Int(1), counts.Int(2), counts.Int(3)
	in.Rows = counts.Int(4)
	if z.Interval == "" && ended > 0 && max(halfOpen, closed) <= 2*min(halfOpen, closed) {
		return fmt.Errorf("%s: its chains do not show whether a version includes its last day; "+
			"pass --interval half-open or --interval closed", z.Relation.Name)
	}
	switch isClosed := z.Interval == "closed" || z.Interval == "" && closed > halfOpen; {
	case isClosed && closedWithinDay > 0:
		in.tx.Queue(in.sql.MakeMomentsHalfOpen())
	case isClosed:
		in.tx.Queue(in.sql.MakeHalfOpen())
	}
	faults, err := pg.Query[Fault](ctx, in.tx, in.sql.FindFaults())
	if len(faults) > 0 {
		return BrokenChains(faults)
	}
	return err
}
