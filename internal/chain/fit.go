package chain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cdcd/internal/change"
)

// A migration rolls through the shards one by one, and a lagging source brings its part of it later still. Whatever
// the order, a column is added with the first shard that has it, retired with the last, renamed once, and as wide as
// the widest. No shard's versions change because of another's DDL.

// Binding says how a shard's columns are found in its history. It is stored.
type Binding struct {
	// History is the ID of the one that it was made for, which is another once that has been forgotten.
	History int    `json:"History"`
	Variant int    `json:"Variant"`
	Lineage string `json:"Lineage"`
	// Former holds the numbers of the columns that the shard has had and lost.
	Former []int `json:"Former,omitempty"`
}

// Fitting is what it takes to give a shard another definition.
type Fitting struct {
	// History is the one that results, and Plan leads to it if Alters is set.
	History History
	Plan    Plan
	Alters  bool
	Binding Binding
	// Gained and Lost hold the columns that come and go for the shard. Regained are gained ones that it has had before,
	// whose old values its open versions may still hold.
	Gained, Regained []Addition
	Lost             []Column
}

// Misfit says how a shard differs from its history.
type Misfit string

func (m Misfit) Error() string { return string(m) }

// Fit finds the place of a shard's schema in a merged history, from a day on. was is nil for a new shard. others holds
// the variants of the other shards, which only matter if it is not. The error is a Misfit.
func Fit(h History, was *Binding, schema *change.Schema, day string, others []int) (*Fitting, error) {
	if !SameConvention(h.Schema.Options, schema.Options) {
		return nil, Misfit(`its entry has another mode or other "history:" options than the history was built with`)
	}
	f := &fitter{old: &h, next: h.Clone(), schema: schema, day: day, others: others}
	f.numbers = slices.Repeat([]int{unmatched}, len(schema.Columns))
	if was != nil {
		f.before, f.former = h.Variants[was.Variant], was.Former
		f.continueColumns(was.Lineage == schema.Lineage)
	} else {
		f.copyVariant()
	}
	if err := cmp.Or(f.matchByName(), f.checkKey()); err != nil {
		return nil, err
	}
	f.addColumns()
	f.retire()
	f.name()

	fitting := f.result()
	fitting.Binding.History, fitting.Binding.Lineage = h.ID, schema.Lineage
	return fitting, nil
}

// fitter is the work in progress of Fit.
type fitter struct {
	old    *History
	next   History
	schema *change.Schema
	day    string
	others []int
	// before is the shard's variant so far, if any, and former its Binding.Former.
	before Variant
	former []int

	// numbers holds that of the history's column for each of the schema's, or unmatched.
	numbers []int
	// continuing holds the schema's columns that the shard had before, and retyped those that it had with a type that
	// cannot continue.
	continuing, retyped []int
	// named holds those that give their names to the history's.
	named []int
}

// takes reports whether a history column exists, and could be made to hold a source column.
func (f *fitter) takes(number int, source change.Column) bool {
	j := findColumn(f.next.Columns, number)
	if j < 0 {
		return false
	}
	needed := f.next.Columns[j].Type
	return needed.Holds(source.Type) || source.Type.Holds(needed)
}

// continueColumns keeps the shard's columns where they are: by ID or, in a new lineage, by name.
func (f *fitter) continueColumns(sameLineage bool) {
	for i, column := range f.schema.Columns {
		at := continued(f.before.Schema, column, sameLineage)
		if at < 0 {
			continue
		}
		number := f.before.Numbers[at]
		if !f.takes(number, column) {
			f.retyped = append(f.retyped, i)
			continue
		}
		f.numbers[i], f.continuing = number, append(f.continuing, i)
		// Only a shard that was up to date renames the history's column. Any other is catching up with that.
		oldName := f.before.Schema.Columns[at].Name
		if oldName != column.Name && oldName == f.next.Columns[findColumn(f.next.Columns, number)].Source {
			f.named = append(f.named, i)
		}
	}
}

// copyVariant places a new shard as the last variant with its columns was placed. In the middle of a migration, one
// name may mean two columns.
func (f *fitter) copyVariant() {
	for _, variant := range slices.Backward(f.old.Variants) {
		fits := len(variant.Numbers) == len(f.schema.Columns)
		for i := 0; fits && i < len(variant.Numbers); i++ {
			column := f.schema.Columns[i]
			fits = strings.EqualFold(column.Name, variant.Schema.Columns[i].Name) && f.takes(variant.Numbers[i], column) &&
				!f.next.Columns[findColumn(f.next.Columns, variant.Numbers[i])].Retired
		}
		if fits {
			copy(f.numbers, variant.Numbers)
			return
		}
	}
}

// matchByName finds the history's columns for the others: first those that have their names, then those that had.
func (f *fitter) matchByName() error {
	hasName := func(column Column, name string) bool { return strings.EqualFold(column.Source, name) }
	hadName := func(column Column, name string) bool {
		had := slices.ContainsFunc(slices.Collect(f.old.sourcesOf(column.Number)), func(own change.Column) bool {
			return strings.EqualFold(own.Name, name)
		})
		return had && !f.hasHad(column.Number)
	}
	for _, goesBy := range []func(Column, string) bool{hasName, hadName} {
		for i, source := range f.schema.Columns {
			for _, column := range slices.Backward(f.next.Columns) {
				if f.numbers[i] == unmatched && f.isOpen(column) && goesBy(column, source.Name) && f.takes(column.Number, source) {
					f.numbers[i] = column.Number
				}
			}
		}
	}
	if f.before.Schema != nil { // DDL may give a column any type, as it may in a table of its own
		return nil
	}
	for i, source := range f.schema.Columns {
		j := slices.IndexFunc(f.next.Columns, func(c Column) bool { return !c.Retired && hasName(c, source.Name) })
		if f.numbers[i] == unmatched && j >= 0 {
			return Misfit(fmt.Sprintf("its column %s would be stored as %s, and the history has it as %s",
				source.Name, source.Type, f.next.Columns[j].Type))
		}
	}
	return nil
}

// isOpen reports whether a history column can take one of the shard's. One that the shard has had before can only as
// long as others have it, since a new one spares the shard's rows a version.
func (f *fitter) isOpen(column Column) bool {
	if column.Number == shardNumber || slices.Contains(f.numbers, column.Number) {
		return false
	}
	return !f.hasHad(column.Number) || f.othersHave(column.Number)
}

func (f *fitter) hasHad(number int) bool {
	return slices.Contains(f.former, number) || slices.Contains(f.before.Numbers, number)
}

func (f *fitter) othersHave(number int) bool {
	return slices.ContainsFunc(f.others, func(v int) bool { return slices.Contains(f.old.Variants[v].Numbers, number) })
}

func (f *fitter) checkKey() error {
	own, wanted := pick(f.numbers, f.schema.Key), f.old.sourceKey()
	if f.old.Appends() || slices.Equal(slices.Sorted(slices.Values(own)), slices.Sorted(slices.Values(wanted))) {
		return nil
	}
	spell := func(schema *change.Schema, key []int) List {
		return listOf(key, func(i int) string { return schema.Columns[i].Name + " " + string(schema.Columns[i].Type) })
	}
	return Misfit(fmt.Sprintf("its key is (%s), and that of the history is (%s)",
		spell(f.schema, f.schema.Key), spell(f.old.Schema, f.old.OwnKey())))
}

// addColumns gives a number to each column that is new to the history. Numbers are never used again.
func (f *fitter) addColumns() {
	last := 0
	for _, variant := range f.old.Variants {
		last = max(last, slices.Max(variant.Numbers))
	}
	for i, source := range f.schema.Columns {
		if f.numbers[i] == unmatched {
			last++
			f.numbers[i], f.named = last, append(f.named, i)
			f.next.Columns = append(f.next.Columns, Column{Number: last, Type: source.Type})
		}
	}
}

// retire deals with the columns that the shard was the last to have.
func (f *fitter) retire() {
	for j := range f.next.Columns {
		column := &f.next.Columns[j]
		switch {
		case slices.Contains(f.numbers, column.Number):
			column.Retired = false
		case slices.Contains(f.before.Numbers, column.Number) && !f.othersHave(column.Number):
			column.Retired = true
		}
	}
	if f.next.Mode() == change.ModeCurrent {
		f.next.Columns = slices.DeleteFunc(f.next.Columns, func(c Column) bool { return c.Retired })
	}
}

// name gives the new and the renamed columns their names. Any other that has one of those gives way.
func (f *fitter) name() {
	columnOf := func(i int) *Column { return &f.next.Columns[findColumn(f.next.Columns, f.numbers[i])] }
	for _, i := range f.named { // so that two can swap
		columnOf(i).Name, columnOf(i).Source = "", ""
	}
	for _, i := range f.named {
		name := f.schema.Columns[i].Name
		for j := range f.next.Columns {
			if other := &f.next.Columns[j]; other.Number != shardNumber && strings.EqualFold(other.Source, name) {
				other.Name, other.Source = f.next.displacedName(other.Name, f.day), retiredSource(*other, f.day)
			}
		}
		columnOf(i).Name, columnOf(i).Source = f.next.freeName(name), name
	}
}

// options returns the history's from now on. A shorter "keep:" counts only when it comes into force for a shard that
// had a longer one, since a new shard has had no day of grace.
func (f *fitter) options() change.Options {
	options, present := f.schema.Options, f.old.Schema.Options.Keep
	shortens := options.Keep != 0 && (present == 0 || options.Keep < present)
	if shortens && (f.before.Schema == nil || f.before.Schema.Options.Keep == options.Keep) {
		options.Keep = present
	}
	return options
}

func (f *fitter) result() *Fitting {
	fitting := &Fitting{Binding: Binding{Variant: f.next.addVariant(f.schema, f.numbers)}}
	if f.before.Schema != nil {
		f.listChanges(fitting)
	}
	f.next.unite(f.options(), f.old.sourceKey())
	fitting.History, fitting.Plan = f.next, planBetween(f.old, &f.next)
	for _, column := range f.next.Columns {
		j := findColumn(f.old.Columns, column.Number)
		differs := j >= 0 && (column.Lapsed != f.old.Columns[j].Lapsed || column.Retired != f.old.Columns[j].Retired)
		fitting.Plan.Masks = fitting.Plan.Masks || differs
	}
	fitting.Alters = len(f.next.Variants) > len(f.old.Variants) || !slices.Equal(f.next.Columns, f.old.Columns) ||
		!f.next.Schema.Equal(f.old.Schema)
	return fitting
}

// listChanges finds the columns that come and go for a shard that had others.
func (f *fitter) listChanges(fitting *Fitting) {
	versioned := f.next.Versioned()
	for i, number := range f.numbers {
		if slices.Contains(f.continuing, i) {
			continue
		}
		column := &f.next.Columns[findColumn(f.next.Columns, number)]
		addition := Addition{Fill: f.schema.Columns[i].Fill}
		if slices.Contains(f.retyped, i) { // its rows had values, and not its default
			addition.Fill = nil
		}
		column.Uneven = column.Uneven || versioned && addition.Fill != nil
		addition.Column = *column
		addition.Column.Type = f.schema.Columns[i].Type // which is that of the fill
		if f.hasHad(number) {
			fitting.Regained = append(fitting.Regained, addition)
		} else {
			fitting.Gained = append(fitting.Gained, addition)
		}
	}
	for _, number := range slices.Concat(f.former, f.before.Numbers) {
		if !slices.Contains(f.numbers, number) {
			fitting.Binding.Former = append(fitting.Binding.Former, number)
		}
	}
	for _, number := range f.before.Numbers {
		if j := findColumn(f.next.Columns, number); j >= 0 && !slices.Contains(f.numbers, number) {
			f.next.Columns[j].Uneven, f.next.Columns[j].Lapsed = versioned, versioned
			fitting.Lost = append(fitting.Lost, f.next.Columns[j])
		}
	}
}

// Revive brings back the columns of a variant that a rewind has given a shard again, and reports whether any was
// retired.
func (h *History) Revive(variant int) (revived bool) {
	for j, column := range h.Columns {
		if column.Retired && slices.Contains(h.Variants[variant].Numbers, column.Number) {
			h.Columns[j].Retired, revived = false, true
		}
	}
	if revived {
		h.unite(h.Schema.Options, h.sourceKey())
	}
	return revived
}

// Usual reports, for the schemas of some shards, which are of the kind that most are: with the commonest key and, among
// those, the commonest columns. A history takes its key and its types from its first shard, so that should be one of
// them.
func Usual(schemas []*change.Schema) []bool {
	keys, kinds, counts := make([]string, len(schemas)), make([]string, len(schemas)), map[string]int{}
	for n, schema := range schemas {
		spell := func(i int) string { return fmt.Sprintf("%q", strings.ToLower(schema.Columns[i].Name)) }
		keys[n] = listOf(schema.Key, spell).String()
		kinds[n] = keys[n] + ":" + listOf(positions(len(schema.Columns)), func(i int) string {
			return spell(i) + string(schema.Columns[i].Type)
		}).String()
		counts[keys[n]]++
		counts[kinds[n]]++
	}
	best := 0
	for n := range schemas {
		if cmp.Or(counts[keys[n]]-counts[keys[best]], counts[kinds[n]]-counts[kinds[best]]) > 0 {
			best = n
		}
	}
	usual := make([]bool, len(schemas))
	for n := range schemas {
		usual[n] = kinds[n] == kinds[best]
	}
	return usual
}
