package chain

import (
	"slices"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// Input holds the statements of sql/import.sql, which gather and check old rows in the table pg_temp.given.
type Input struct {
	*Terms
	// Given holds the indexes of the history's columns that the rows have values for.
	Given []int
	// Shard is that of all the rows, if they have no column for it. With Alone, they replace no other shard's.
	Shard string
	Alone bool
}

// Relation is a table or view that old rows come from.
type Relation struct {
	// Name is quoted.
	Name string
	// Columns holds the names of its columns that fill the given ones.
	Columns []string
}

// Create makes the empty table.
func (in Input) Create() string { return render("create input", in) }

// Copy takes rows in COPY's text format: the given columns, raw values and a line number.
func (in Input) Copy() string { return render("copy input", in) }

// Select takes the rows of a relation whose day column has one of some values.
func (in Input) Select(from Relation, dayColumn string, days []string) string {
	return render("select input", struct {
		Input
		From, DayColumn, Days string
		Row                   List
	}{in, from.Name, dayColumn, quote.Texts(days), in.cast(from)})
}

// SelectZipper takes all the versions of a zipper table.
func (in Input) SelectZipper(from Relation, fromColumn, toColumn string) string {
	return render("select zipper", struct {
		Input
		From, FromColumn, ToColumn string
		Row                        List
	}{in, from.Name, fromColumn, toColumn, in.cast(from)})
}

func (in Input) cast(from Relation) List {
	return listOf(positions(len(from.Columns)), func(n int) string {
		return quote.Name(from.Columns[n]) + "::text::" + string(in.History.Columns[in.Given[n]].Type)
	})
}

// ListDays returns each day in a relation's day column, and the values that spell it.
func ListDays(relation, dayColumn string) string {
	return render("list days", struct{ From, DayColumn string }{relation, dayColumn})
}

// IndexKey fails if two rows have one key.
func (in Input) IndexKey() string { return render("index input", in) }

// FindNullKey returns a row if one lacks its key.
func (in Input) FindNullKey() string { return render("find null key in input", in) }

// FindBadKey returns the first key that is NULL or repeated: its text, its count, and its first and last line.
func (in Input) FindBadKey() string { return render("find bad key in input", in) }

// CountSharedKeys returns the number of keys that the history has in a period, and how many of those the input has.
func (in Input) CountSharedKeys(period change.Period) string {
	return in.at("count shared keys", period)
}

// CarryOver completes an increment with the rows from before its period that it does not mention.
func (in Input) CarryOver(period change.Period) string { return in.at("carry over", period) }

func (in Input) at(name string, period change.Period) string {
	return render(name, struct {
		Input
		Period string
	}{in, in.Bound(period.Time())})
}

// CutToSlice deletes the rows that are outside the slice.
func (in Input) CutToSlice() string {
	return render("cut input to slice", inSlice(in.History.Schema, in.Columns))
}

// CountJoints counts, among a zipper table's versions, those that follow another as half-open intervals do, those
// that follow another as closed ones do, those of the latter that do so within a day, those that have ended, and all.
func (in Input) CountJoints() string { return render("count joints", in) }

// MakeHalfOpen converts the ends of a zipper table with closed intervals.
func (in Input) MakeHalfOpen() string { return render("make zipper half-open", in) }

// MakeMomentsHalfOpen is MakeHalfOpen for intervals that include their last moment, rather than their last day.
func (in Input) MakeMomentsHalfOpen() string { return render("make moments half-open", in) }

// FindFaults returns each kind of broken chain in a zipper table, with a count and a key.
func (in Input) FindFaults() string { return render("find faults in zipper", in) }

// FitZipper fits a zipper table's versions to the history, and returns their first beginning and all their ends.
func (in Input) FitZipper() string { return render("fit zipper", in) }

// ListShards returns the shards that the rows belong to.
func (in Input) ListShards() string { return render("list shards of input", in) }

// CountPresent returns the number of present rows that the input's shard has.
func (in Input) CountPresent() string { return render("count present rows of input's shard", in) }

// InScope continues a condition on the version o, so that it holds only for those that the rows replace.
func (in Input) InScope() string {
	if !in.Alone {
		return ""
	}
	return " AND " + in.InShard("o", in.Shard)
}

// GivenColumns lists the columns that the rows have values for.
func (in Input) GivenColumns() List {
	return listOf(in.Given, func(j int) string { return quote.Name(in.History.Columns[j].Name) })
}

// MissingColumns lists the others.
func (in Input) MissingColumns() (list List) {
	for j, column := range in.History.Columns {
		if !slices.Contains(in.Given, j) && column.Number != shardNumber {
			list = append(list, quote.Name(column.Name))
		}
	}
	return list
}
