package chain

import (
	"fmt"
	"slices"

	"cdcd/internal/change"
)

// RangeMerge holds the statements of sql/range_merge.sql, which replace what a history says about a range of
// periods with the versions of an Input.
type RangeMerge struct {
	*Terms
	Input Input
	// From and Until are the half-open bounds of the range. EarlierEnd is the stored end of a version that ends at From.
	From, Until, EarlierEnd string
	// Uniform is set if every version of the input spans the whole range, as the rows of a snapshot do.
	Uniform bool
}

// NewRangeMerge returns the statements for the periods [from, until).
func NewRangeMerge(in Input, from, until change.Period, uniform bool) RangeMerge {
	return RangeMerge{
		Terms:      in.Terms,
		Input:      in,
		From:       in.Bound(from.Time()),
		Until:      in.Bound(until.Time()),
		EarlierEnd: in.Bound(in.End(from)),
		Uniform:    uniform,
	}
}

// Analyze lets the planner know the input.
func (r RangeMerge) Analyze() string { return render("analyze input", r) }

// FindChangedKeys finds the keys on which the history and the input disagree within the range.
func (r RangeMerge) FindChangedKeys() string { return render("find changed keys", r) }

// FindKeysChangedSince is FindChangedKeys for a snapshot in front of all else: it compares with the day after.
func (r RangeMerge) FindKeysChangedSince() string { return render("find keys changed since", r) }

// SelectNew picks the input's versions of the changed keys.
func (r RangeMerge) SelectNew() string { return render("select new versions", r) }

// Replace puts the new versions in place of the old. Its last statement counts those that it adds.
func (r RangeMerge) Replace() string { return render("replace range", r) }

// AddInFront adds the new versions of a snapshot in front of all else, and leaves the open versions alone.
func (r RangeMerge) AddInFront() string { return render("add in front", r) }

// BuildNextOpen writes a copy of the open partition, as if the snapshot repeated every row. Order holds the
// names of all the table's columns, in the order in which PostgreSQL has them.
func (r RangeMerge) BuildNextOpen(order []string) string {
	indexes := DDL{r.Terms}.Indexes()
	for i := range indexes {
		indexes[i].Name += "_next"
		indexes[i].Table = r.NextOpen()
	}
	return render("build next open partition", struct {
		RangeMerge
		Order   []string
		Indexes []IndexTerms
	}{r, order, indexes})
}

// CorrectNextOpen takes that assumption back for the changed keys.
func (r RangeMerge) CorrectNextOpen() string { return render("correct next open partition", r) }

// SwapOpen puts the copy in the place of the open partition.
func (r RangeMerge) SwapOpen() string {
	return render("swap open partition", struct {
		RangeMerge
		Indexes []IndexTerms
	}{r, DDL{r.Terms}.Indexes()})
}

// UpdateOpen gives the open partition the beginnings that the copy has, and drops the copy.
func (r RangeMerge) UpdateOpen() string { return render("update open partition", r) }

// CountVersions fills a table with the number of versions for each pair of days on which they begin and end.
func (r RangeMerge) CountVersions() (table, statement string) {
	return "pg_temp.spans", render("count versions by day", r)
}

// NextOpen is the copy of the open partition.
func (r RangeMerge) NextOpen() string { return r.History.Internal("next") }

// Overlaps is the condition that the version o holds somewhere in the range.
func (r RangeMerge) Overlaps() string {
	return "o." + r.ValidFrom + " < " + r.Until + " AND " + r.EndsAfter("o", r.From) + r.Input.InScope()
}

// Equal is the condition that the new version n and the version o have the same content. Columns that the
// input lacks are unknown for its days, so they do not keep two versions apart.
func (r RangeMerge) Equal() string {
	retired := slices.ContainsFunc(r.History.Columns, func(c Column) bool { return c.Retired })
	if r.Input.MissingColumns() == nil && !retired {
		return "NOT " + r.Differ("n", "o")
	}
	return notDistinct(append(r.Input.GivenColumns(), "raw_values"))
}

// EqualInMissing is the condition that n and o agree in the columns that the input lacks.
func (r RangeMerge) EqualInMissing() string { return notDistinct(r.Input.MissingColumns()) }

func notDistinct(columns List) string {
	return allOf(listOf(columns, func(column string) string {
		return fmt.Sprintf("n.%s IS NOT DISTINCT FROM o.%[1]s", column)
	}))
}

// Repeats is the condition that n, with the given bounds, says just what o says within the range.
func (r RangeMerge) Repeats(from, until string) string {
	return allOf(List{
		r.SameKey("n", "o"),
		r.Equal(),
		fmt.Sprintf("%s = greatest(o.%s, %s)", from, r.ValidFrom, r.From),
		fmt.Sprintf("%s = least(%s, %s)", until, r.ExclusiveEnd("o"), r.Until),
	})
}

// InputFrom is the beginning of the input's version n.
func (r RangeMerge) InputFrom() string {
	if r.Uniform {
		return r.From
	}
	return `n."cdcd from"`
}

// InputUntil is its exclusive end.
func (r RangeMerge) InputUntil() string {
	if r.Uniform {
		return r.Until
	}
	return `n."cdcd until"`
}
