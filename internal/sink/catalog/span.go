package catalog

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"cdcd/internal/chain"
	"cdcd/internal/chain/quote"
	"cdcd/internal/sink/pg"
)

// A span is a run of days, [valid_from, valid_to), on which a history's column had one name in a feed's source table.
// Users read the spans in cdcd.columns.

// BeginSpans notes that columns have their source names in the feeds from a day on.
func (all Feeds) BeginSpans(tx *pg.Tx, day string, columns ...chain.Column) {
	var rows []string
	for _, column := range columns {
		rows = append(rows, fmt.Sprintf("(%d, %s, %s)", column.Number, quote.Text(column.Source), quote.Text(column.Name)))
	}
	if rows != nil {
		tx.Defer(fmt.Sprintf("INSERT INTO cdcd.span SELECT feed, c.*, '%s' FROM unnest(%s) feed, (VALUES %s) c",
			day, all, strings.Join(rows, ", ")))
	}
}

// EndSpans notes that the columns with some numbers cease to have their source names on a day.
func (f FeedRef) EndSpans(tx *pg.Tx, day string, numbers []int) {
	for _, number := range numbers {
		open := fmt.Sprintf("(target, number, valid_to) = (%d, %d, '9999-12-31')", f, number)
		tx.Defer(fmt.Sprintf("DELETE FROM cdcd.span WHERE %s AND valid_from >= '%s'", open, day),
			fmt.Sprintf("UPDATE cdcd.span SET valid_to = '%s' WHERE %s", day, open))
	}
}

// RenameInSpans follows the renaming of some of the history's own columns.
func (h HistoryRef) RenameInSpans(tx *pg.Tx, renamings []chain.Renaming) {
	for _, renamed := range renamings {
		tx.Defer(fmt.Sprintf("UPDATE cdcd.span SET column_name = %s WHERE target IN (%s) AND number = %d",
			quote.Text(renamed.To), h.feeds(), renamed.Number))
	}
}

// MoveOpenSpans makes the spans that have not ended begin on a day.
func (f FeedRef) MoveOpenSpans(tx *pg.Tx, day string) {
	tx.Defer(fmt.Sprintf("UPDATE cdcd.span SET valid_from = '%s' WHERE valid_to = '9999-12-31' AND target = %d", day, f))
}

// RewindSpans undoes what a day and those after it did to the spans.
func (f FeedRef) RewindSpans(tx *pg.Tx, day string) {
	tx.Defer(fmt.Sprintf("DELETE FROM cdcd.span WHERE target = %d AND valid_from >= '%s'", f, day),
		fmt.Sprintf("UPDATE cdcd.span SET valid_to = '9999-12-31' WHERE target = %d AND valid_to >= '%s'", f, day))
}

// DeleteSpans removes them all.
func (f FeedRef) DeleteSpans(tx *pg.Tx) {
	tx.Defer(fmt.Sprintf("DELETE FROM cdcd.span WHERE target = %d", f))
}

const importSpansSQL = `
	WITH earliest AS (
		SELECT DISTINCT ON (target, number) target, number, source_column FROM cdcd.span WHERE target = ANY (%[1]s)
		ORDER BY target, number, valid_from),
	old AS (
		DELETE FROM cdcd.span WHERE (target, number, source_column) IN (TABLE earliest) RETURNING *),
	listed AS (
		SELECT target, number, source_column, column_name,
			range_agg(daterange(valid_from, greatest(valid_from, valid_to))) AS days
		FROM old GROUP BY 1, 2, 3, 4)
	INSERT INTO cdcd.span
	SELECT target, number, source_column, column_name, lower(run), upper(run)
	FROM listed, datemultirange(daterange('%[2]s', '%[3]s')) imported,
		unnest(CASE WHEN number IN (%[4]s) THEN days + imported ELSE days - imported END) run`

// ImportSpans follows an import of the days [first, next). The earliest name of each given column gains those days,
// and that of each other column loses them.
func (all Feeds) ImportSpans(tx *pg.Tx, first, next string, given []chain.Column) {
	var numbers chain.List
	for _, column := range given {
		numbers = append(numbers, fmt.Sprint(column.Number))
	}
	tx.Defer(fmt.Sprintf(importSpansSQL, all, first, next, numbers))
}

const columnDaysSQL = `
	SELECT number, days::text, days @> daterange('%s', '9999-12-31')
	FROM (
		SELECT number, range_agg(daterange(valid_from, greatest(valid_from, valid_to))) AS days
		FROM cdcd.span WHERE target = %d GROUP BY number) spans`

// Queries gathers what it takes to replace a history's views and functions.
func Queries(ctx context.Context, tx *pg.Tx, terms *chain.Terms) (chain.Queries, error) {
	history := terms.History
	order, err := pg.ColumnNames(ctx, tx, terms.Table)
	if err != nil || history.Merged() { // its queries look up each shard's absences instead
		return chain.Queries{Terms: terms, Order: order, Replace: true}, err
	}
	spans, err := pg.Query[struct {
		Number     int
		Days       string
		Throughout bool
	}](ctx, tx, fmt.Sprintf(columnDaysSQL, cmp.Or(history.FirstDay(), history.LiveFrom), history.ID))
	partTime, names := map[string]string{}, map[int]string{}
	for _, column := range history.Columns {
		names[column.Number] = column.Name
		partTime[column.Name] = "{}" // a column without a span existed on no day
	}
	for _, span := range spans {
		name, known := names[span.Number]
		switch {
		case span.Throughout:
			delete(partTime, name)
		case known:
			partTime[name] = span.Days
		}
	}
	return chain.Queries{Terms: terms, Order: order, PartTime: partTime, Replace: true}, err
}
