package chain

import (
	"slices"

	"cdcd/internal/chain/quote"
)

// ShardRows holds the statements of sql/shard.sql, on the rows of one shard.
type ShardRows struct {
	*Merge
	Shard string
}

// Value is the text that a column is to get; nil is NULL.
type Value struct {
	Column Column
	Text   *string
}

func (v Value) literal() string {
	if v.Text == nil {
		return "NULL::" + string(v.Column.Type)
	}
	return quote.Text(*v.Text) + "::" + string(v.Column.Type)
}

// Count returns the number of its present rows, up to a limit.
func (s ShardRows) Count(limit int) string {
	return render("count rows of a shard", struct {
		ShardRows
		Limit int
	}{s, limit})
}

// Fill gives columns their values in its present rows, and opens no version.
func (s ShardRows) Fill(values []Value) string {
	return render("fill columns of a shard", struct {
		ShardRows
		Filled List
	}{s, listOf(values, func(v Value) string { return quote.Name(v.Column.Name) + " = " + v.literal() })})
}

// StageFilled stages its present rows with those values, so that the ones that had others get versions.
func (s ShardRows) StageFilled(values []Value) string {
	h := s.History
	var stale []string // keys of raw_values
	row := listOf(positions(len(h.Live)), func(i int) string {
		value := s.value("o", i)
		if n := slices.IndexFunc(values, func(v Value) bool { return v.Column.Number == h.LiveColumn(i).Number }); n >= 0 {
			value, stale = values[n].literal(), append(stale, values[n].Column.Source)
		}
		return value + "::" + string(h.Schema.Columns[i].Type)
	})
	return render("stage filled rows of a shard", struct {
		ShardRows
		Row List
	}{s, append(row, rawValuesWithout("o", stale))})
}

// Remove deletes all its rows, of any time.
func (s ShardRows) Remove() string { return render("remove a shard", s) }
