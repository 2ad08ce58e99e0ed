package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Import puts old versions in front of a live history. Each day goes in whole or not at all: its rows gather in an
// Input, are checked there, and are then committed.
type Import struct {
	conn   *pg.Conn
	branch catalog.Branch
	feed   catalog.Feed
	table  *sink.Table
	shards Shards
	// isLive is set if shards.Name is that of one of the history's feeds.
	isLive bool
}

// Shards says which shards of a merged history the rows belong to.
type Shards struct {
	// Name is that of them all. It need not be one that the history has now, as for a table from before the sharding.
	Name string
	// Column otherwise names the column of the input that has each row's. It may be empty for the history's own name.
	Column string
}

// NewImport prepares to import into a feed's history.
func NewImport(
	ctx context.Context, conn *pg.Conn, branch catalog.Branch, name change.FeedID, shards Shards,
) (*Import, error) {
	tx := conn.Autocommit()
	entry, err := findVersioned(ctx, tx, branch, name)
	if err != nil {
		return nil, err
	}
	m := &Import{conn: conn, branch: branch, feed: entry.Feed, table: sink.NewTable(entry, conn.Version()), shards: shards}
	if !entry.Layout.Merged() {
		if shards != (Shards{}) {
			return nil, config.Errorf("%s is not merged from shards; leave out --shard and --shard-column", name)
		}
		return m, nil
	}
	// Until then, a shard's first load may yet move the day in front of which imports go.
	switch complete, err := m.table.Ref().Complete(ctx, tx); {
	case err != nil:
		return nil, err
	case complete == "":
		return nil, change.Refuse("%s has shards that have not been loaded yet; cdcd status names them",
			change.HistoryOf(name))
	}
	live, err := m.table.Ref().FindShards(ctx, tx, []string{shards.Name})
	m.isLive = live != nil
	return m, err
}

// IsFormerShard reports whether the rows are given a shard that the history does not have now.
func (m *Import) IsFormerShard() bool { return m.shards.Name != "" && !m.isLive }

// Field is a history column, as an import matches it to its input.
type Field struct {
	// Names are those that it may go by, in lower case. Source is its key in raw_values.
	Names  []string
	Source string
	Type   change.Type
	Key    bool
	// Hint says what to do if the input lacks it.
	Hint string
}

// Fields lists the columns, by the indexes that the other methods take.
func (m *Import) Fields() (fields []Field) {
	history := m.table.History()
	for j, column := range history.Columns {
		fields = append(fields, Field{
			Names:  []string{strings.ToLower(column.Source), strings.ToLower(column.Name)},
			Source: column.Source,
			Type:   column.Type,
			Key:    slices.ContainsFunc(history.Schema.Key, func(i int) bool { return history.Live[i] == j }),
		})
	}
	if history.Merged() {
		at := history.Live[history.ShardIndex()]
		fields[at] = m.shardField(fields)
	}
	return fields
}

// shardField goes by no name if the rows have no column for it.
func (m *Import) shardField(others []Field) Field {
	name := cmp.Or(m.shards.Column, m.table.History().Schema.Options.Names.Shard)
	field := Field{Source: name, Type: change.Text}
	if m.shards.Name != "" {
		return field
	}
	field.Key = true
	field.Hint = "name the shard of all its rows with --shard, or the column that has it with --shard-column"
	isSources := func(other Field) bool { return strings.EqualFold(other.Source, name) }
	if m.shards.Column != "" || !slices.ContainsFunc(others, isSources) {
		field.Names = []string{strings.ToLower(name)}
	}
	return field
}

// LiveFrom returns the first day of the live history, which imports must lie before.
func (m *Import) LiveFrom() string { return m.table.History().LiveFrom }

// period returns the period that a day's snapshot stands for, or an error if it cannot be imported.
func (m *Import) period(day string) (change.Period, error) {
	history := m.table.History()
	period := history.Calendar().First(chain.ParseDay(day))
	switch {
	case history.Date(period) >= history.LiveFrom:
		return 0, config.Errorf("%s is not before %s, where the live history begins; imports only go in front of it",
			day, history.LiveFrom)
	case history.Date(period) < history.KeptFrom:
		return 0, config.Errorf("%s is before %s, the first day that is kept", day, history.KeptFrom)
	}
	return period, nil
}

// CheckDays refuses days, given in order, that cannot be imported together. An increment builds on the day before,
// so those that follow a changed day must be imported again with it.
func (m *Import) CheckDays(days []string, increments bool) error {
	imported := m.table.History().Imported
	for n, day := range days {
		if _, err := m.period(day); err != nil {
			return err
		}
		next := slices.IndexFunc(imported, func(run chain.ImportedDays) bool { return run.First > day })
		again := slices.ContainsFunc(imported, func(run chain.ImportedDays) bool { return run.First == day })
		if next >= 0 && imported[next].Increment && !again && !slices.Contains(days, imported[next].First) {
			return config.Errorf("the increment of %s was imported without %s before it; "+
				"import them again together, from that day on", imported[next].First, day)
		}
		if increments && n == 0 && (imported == nil || imported[0].First >= day) {
			return config.Errorf("an increment needs a full snapshot before it; import one of a day before %s first", day)
		}
	}
	return nil
}

// RowsNear returns the number of rows that the history has on a day or, if it does not reach back so far, on its first.
func (m *Import) RowsNear(ctx context.Context, in *Input, day string) (int64, error) {
	if m.isLive { // no tally says what one shard had
		present, err := in.tx.Exec(ctx, in.sql.CountPresent())
		if err != nil {
			return 0, err
		}
		return present.Int(0), nil
	}
	history := m.table.History()
	first := history.LiveFrom
	if len(history.Imported) > 0 {
		first = history.Imported[0].First
	}
	tally, err := m.table.Ref().SumTallies(ctx, in.tx, "", addDays(max(first, day), 1))
	return tally.Opened - tally.Closed, err
}

func addDays(day string, n int) string {
	return change.Period(chain.ParseDay(day).Time().AddDate(0, 0, n).Unix()).Date()
}

// CheckReplacement refuses an input that would take the place of an imported snapshot of its day while sharing under
// half of its keys. It is more likely another part of it.
func (m *Import) CheckReplacement(ctx context.Context, in *Input, day string) error {
	period, err := m.period(day)
	if err != nil {
		return err
	}
	history := m.table.History()
	day = history.Date(period)
	again := slices.ContainsFunc(history.Imported, func(run chain.ImportedDays) bool {
		return run.First == day && !run.Increment
	})
	if !again || history.KeyedFrom != "" { // under an earlier key, the rows cannot be compared
		return nil
	}
	in.sql.Alone = m.shards.Name != ""
	counts, err := in.tx.Exec(ctx, in.sql.CountSharedKeys(period))
	if err != nil {
		return err
	}
	if known, shared := counts.Int(0), counts.Int(1); 2*shared < known {
		return fmt.Errorf("has only %d of the %d keys that were imported for %s; if it is another part of that day, "+
			"name all the parts in one command, and if it is to take their place, pass --replace", shared, known, day)
	}
	return nil
}

// lockHistory takes the history from the daemon for the rest of the input's transaction, and reads it again.
func (m *Import) lockHistory(ctx context.Context, in *Input) error {
	if err := m.table.Seize(ctx, in.tx); err != nil {
		return err
	}
	entry, err := findVersioned(ctx, in.tx, m.branch, m.feed.Name)
	if err != nil {
		return err
	}
	if !slices.Equal(entry.Layout.Columns, in.sql.History.Columns) {
		return errors.New("the table's columns changed during the import; run it again")
	}
	m.table = sink.NewTable(entry, in.tx.Version())
	in.sql.Terms = m.table.Terms()
	return m.table.Claim(ctx, in.tx)
}

// fence makes the daemon read the history again after the commit. Every feed waits from here on, so it comes after the
// work on the rows, and before that on the catalog, which the daemon may hold. The writers of a merged history
// look for changes by themselves.
func (m *Import) fence(ctx context.Context, tx *pg.Tx) error {
	if err := tx.Run(ctx); err != nil || m.table.History().Merged() {
		return err
	}
	return m.branch.FenceAppliers(ctx, tx, []change.FeedID{m.feed.Name})
}

// Commit makes an input the history's content from a day until the next day that is known. An increment only inserts
// and updates. It returns the number of versions added.
func (m *Import) Commit(ctx context.Context, in *Input, day string, increment bool) (int64, error) {
	if err := m.lockHistory(ctx, in); err != nil {
		return 0, err
	}
	from, err := m.period(day)
	if err != nil {
		return 0, err
	}
	history := m.table.Edit()
	// A day's first import ends whatever has stood in for that day, in every shard. The next ones add their own.
	in.sql.Alone = m.shards.Name != "" && slices.ContainsFunc(history.Imported, func(run chain.ImportedDays) bool {
		return run.First <= history.Date(from) && history.Date(from) < run.Next
	})
	if increment {
		in.tx.Queue(in.sql.CarryOver(from))
	}
	calendar := history.Calendar()
	run := chain.ImportedDays{First: history.Date(from), Next: addDays(history.Date(from), 1), Increment: increment}
	if calendar.Grain == "month" {
		run.Next = change.Period(from.Time().AddDate(0, 1, 0).Unix()).Date()
	}
	history.NoteImport(run)
	nextKnown := knownAfter(history, run.First)
	return m.mergeRange(ctx, in, run, calendar.First(chain.ParseDay(nextKnown)), true)
}

// knownAfter returns the first day after the given one on which an import, or the live history, begins.
func knownAfter(history *chain.History, day string) string {
	for _, run := range history.Imported {
		if run.First > day {
			return run.First
		}
	}
	return history.LiveFrom
}
