package ops

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"cdcd/internal/capture"
	"cdcd/internal/config"
	"cdcd/internal/files"
	"cdcd/internal/pipeline"
	"cdcd/internal/sink/admin"
)

// Import says what to put in front of a table's history: files, a table of daily partitions, or a zipper table.
type Import struct {
	Table string

	// Shard is that of all the rows, for a merged history. ShardColumn otherwise names the column that has each row's.
	Shard, ShardColumn string

	Files []string
	// Day dates files whose names do not.
	Day string
	// Reading settles what files leave open, and which columns of any input to pass over.
	Reading files.Options

	FromTable, DayColumn string

	Zipper, FromColumn, ToColumn, Interval string

	// Increments is set if each day has only its inserted and updated rows.
	Increments bool
	// AllowShort accepts a snapshot of under half the rows of the day next to it.
	AllowShort bool
	// Replace accepts a snapshot that has little in common with the one that was imported for its day.
	Replace bool
	// Done is told of each day or table that has gone in.
	Done func(what string, rows, versions int64)
}

// importer carries out one request.
type importer struct {
	request Import
	log     *slog.Logger
	into    *admin.Import
	columns []files.Column
	warned  bool
}

// snapshot is one day's rows.
type snapshot struct {
	name, day string
	load      func() (*admin.Input, error)
	// parts are its files, if it comes from any.
	parts []string
}

// Import runs an import.
func (o *Operator) Import(ctx context.Context, request Import) error {
	conn, err := o.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	table, named, err := o.findHistory(ctx, conn, request.Table)
	if err != nil {
		return err
	}
	shards := admin.Shards{Name: cmp.Or(named, request.Shard), Column: request.ShardColumn}
	if named != "" && request.Shard+request.ShardColumn != "" {
		return config.Errorf("%s names a shard already; name its history, or leave out --shard and --shard-column",
			request.Table)
	}
	into, err := admin.NewImport(ctx, conn, branchOf(&table), table.Name, shards)
	if err != nil {
		return err
	}
	if into.IsFormerShard() {
		o.Log.Info("the history has no such shard now, so the input is taken for the table from before its shards",
			"shard", shards.Name)
	}
	cfg := o.configOf(&table)
	_, state, err := pipeline.JoinLanes(ctx, conn, cfg, branchOf(&table))
	if err != nil {
		return err
	}
	exclusions, err := capture.NewExclusions(cfg, state)
	if err != nil {
		return err
	}
	request.Reading.Excluded = func(column string) bool { return exclusions.Named(table.Name, column) }
	request.Reading.Skip = append(request.Reading.Skip, request.DayColumn)
	i := &importer{request: request, log: o.Log, into: into}
	for _, field := range into.Fields() {
		i.columns = append(i.columns, files.Column(field))
	}
	return i.run(ctx)
}

func (i *importer) run(ctx context.Context) error {
	if i.request.Zipper != "" {
		return i.adoptZipper(ctx)
	}
	list := i.snapshotsInFiles
	if i.request.FromTable != "" {
		list = i.snapshotsInTable
	}
	snapshots, err := list(ctx)
	if err != nil {
		return err
	}
	slices.SortStableFunc(snapshots, func(a, b snapshot) int { return cmp.Compare(a.day, b.day) })
	// Every day is checked before any is imported, so that a bad one leaves the history as it was.
	first, err := i.checkAll(ctx, snapshots)
	if err != nil {
		return err
	}
	for n, s := range snapshots {
		input := first
		if n > 0 {
			input, err = s.load()
		}
		if err == nil {
			err = i.commit(ctx, s, input)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func (i *importer) commit(ctx context.Context, s snapshot, input *admin.Input) error {
	rows := input.Rows
	versions, err := i.into.Commit(ctx, input, s.day, i.request.Increments)
	if err == nil {
		i.request.Done(s.day, rows, versions)
	}
	return err
}

// checkAll loads and checks each snapshot, and returns the first one's input, which it leaves open. It goes from the
// last, since a table is compared more fairly with the day after it than with one long after.
func (i *importer) checkAll(ctx context.Context, snapshots []snapshot) (*admin.Input, error) {
	var days []string
	for _, s := range snapshots {
		days = append(days, s.day)
	}
	if err := i.into.CheckDays(days, i.request.Increments); err != nil {
		return nil, err
	}
	var later *admin.Input
	for _, s := range slices.Backward(snapshots) {
		if later != nil {
			if err := later.Abandon(ctx); err != nil {
				return nil, err
			}
		}
		input, err := s.load()
		if err == nil {
			err = i.check(ctx, s, input, later)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		later = input
	}
	return later, nil
}

// check refuses a snapshot that looks wrong. Later is the input of the next one; nil for the last.
func (i *importer) check(ctx context.Context, s snapshot, input, later *admin.Input) error {
	if err := input.CheckKeys(ctx, s.place); err != nil || i.request.Increments {
		return err
	}
	if !i.request.Replace {
		if err := i.into.CheckReplacement(ctx, input, s.day); err != nil {
			return err
		}
	}
	if i.request.AllowShort {
		return nil
	}
	if later != nil {
		return checkLength(input.Rows, later.Rows)
	}
	neighbour, err := i.into.RowsNear(ctx, input, s.day)
	if err != nil {
		return err
	}
	return checkLength(input.Rows, neighbour)
}

// checkLength refuses a number of rows that is under half of a neighbouring day's.
func checkLength(rows, neighbour int64) error {
	const fewestToCompare = 10
	if rows == 0 && neighbour > 0 || neighbour >= fewestToCompare && 2*rows < neighbour {
		return fmt.Errorf("ends after %d rows, and the nearest known day has %d, so it may be cut short; "+
			"if it is whole, pass --allow-short", rows, neighbour)
	}
	return nil
}

// warnMissing logs, once, the columns that an input has no values for.
func (i *importer) warnMissing(name string, given []int) {
	var missing []string
	for n, column := range i.columns {
		if !slices.Contains(given, n) && column.Names != nil {
			missing = append(missing, column.Source)
		}
	}
	if missing != nil && !i.warned {
		i.warned = true
		i.log.Warn("the input lacks columns; cdcd.columns will not list them for its days", "input", name, "columns", missing)
	}
}
