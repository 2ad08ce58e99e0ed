package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"cdcd/internal/config"
	"cdcd/internal/monitor"
	"cdcd/internal/ops"
)

func (a *app) importCommand() *cobra.Command {
	var r ops.Import
	var day dayFlag
	var null string
	c := &cobra.Command{
		Use: "import TABLE [FILE…]", Short: "Put old snapshots, or a zipper table, in front of the history",
		Long: "Put the past in front of a table's live history: dated CSV or TSV snapshots with a header, a table\n" +
			"of daily partitions, or an existing zipper table. Any order will do, and so will repeating it.",
		Example: `  cdcd import app.users users_2026-01-*.csv.gz
  cdcd import app.users --increments users_delta_*.tsv
  cdcd import app.users --from-table ods.users_daily --day-column dt
  cdcd import app.users --zipper dws.user_his
  cdcd import dw.orders_his --shard east/shop_00.orders orders_2026-01-*.csv`,
		Args: cobra.MinimumNArgs(1),
	}
	f := c.Flags()
	f.Var(&day, "day", "the day of the files, if their names have none")
	f.BoolVar(&r.Increments, "increments", false, "the input holds only the rows inserted and updated on each day")
	f.BoolVar(&r.AllowShort, "allow-short", false, "accept a snapshot of under half the rows of the day next to it")
	f.BoolVar(&r.Replace, "replace", false, "accept a snapshot with under half the keys that were imported for its day")
	f.StringVar(&r.FromTable, "from-table", "", "read daily snapshots from this `TABLE` in the sink's database")
	f.StringVar(&r.DayColumn, "day-column", "", "the `COLUMN` that holds each row's day")
	f.StringVar(&r.Zipper, "zipper", "", "adopt this zipper `TABLE` in the sink's database")
	f.StringVar(&r.FromColumn, "from-column", "", "the `COLUMN` in which its versions begin, if it has no usual name")
	f.StringVar(&r.ToColumn, "to-column", "", "the `COLUMN` in which they end")
	f.StringVar(&r.Interval, "interval", "", "half-open or closed, if its chains do not show which")
	f.StringVar(&r.Shard, "shard", "", "in a merged history, the `NAME` of the rows' shard, or of an earlier table")
	f.StringVar(&r.ShardColumn, "shard-column", "", "the `COLUMN` that holds each row's shard, if it has another name")
	f.StringArrayVar(&r.Reading.Skip, "skip-column", nil, "pass over this `COLUMN` of the input; may be repeated")
	f.StringVar(&null, "null", "", "the `TEXT` with which a file writes NULL, if it does not show")
	f.StringVar(&r.Reading.Escapes, "escapes", "", "yes or no: whether a backslash escapes the next character")
	f.StringVar(&r.Reading.Quotes, "quotes", "", "yes or no: whether double quotes enclose a value")
	f.StringVar(&r.Reading.DateOrder, "date-order", "", "dmy or mdy, for dates that end with the year")
	f.BoolVar(&r.Reading.DecimalComma, "decimal-comma", false, "numbers are written as 12,50")
	c.MarkFlagsMutuallyExclusive("from-table", "zipper", "day")
	c.MarkFlagsMutuallyExclusive("shard", "shard-column")
	c.MarkFlagsMutuallyExclusive("zipper", "increments")
	c.RunE = a.operate(func(ctx context.Context, o *ops.Operator, args []string) error {
		r.Table, r.Files, r.Day = args[0], args[1:], day.String()
		if f.Changed("null") {
			r.Reading.Null = &null
		}
		r.Done = func(what string, rows, versions int64) {
			a.print("%s: %s, %s", what, monitor.Count(rows, "row"), monitor.Count(versions, "new version"))
		}
		if err := checkImportFlags(&r); err != nil {
			return err
		}
		return o.Import(ctx, r)
	})
	return c
}

func checkImportFlags(r *ops.Import) error {
	fromFiles, fromTable := len(r.Files) > 0, r.FromTable != "" || r.Zipper != ""
	switch {
	case fromFiles == fromTable:
		return config.Errorf("name files, or --from-table, or --zipper")
	case !slices.Contains([]string{"", "half-open", "closed"}, r.Interval):
		return config.Errorf("--interval must be half-open or closed")
	case !slices.Contains([]string{"", "yes", "no"}, r.Reading.Escapes):
		return config.Errorf("--escapes must be yes or no")
	case !slices.Contains([]string{"", "yes", "no"}, r.Reading.Quotes):
		return config.Errorf("--quotes must be yes or no")
	case !slices.Contains([]string{"", "dmy", "mdy"}, r.Reading.DateOrder):
		return config.Errorf("--date-order must be dmy or mdy")
	}
	return nil
}
