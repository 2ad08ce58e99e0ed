package chain

import (
	"iter"
	"slices"

	"cdcd/internal/change"
)

// A merged history has a column for the shard, which is the last part of its key. Its other columns are those of all
// its shards together. Shards that are defined alike share a Variant, and with it their statements.

// Variant is a definition that some shards have, or had. It is stored.
type Variant struct {
	// Schema has no lineage.
	Schema *change.Schema `json:"Shape"`
	// Numbers holds that of the history's column for each of the schema's.
	Numbers []int `json:"Numbers"`
}

const (
	// shardNumber is that of the shard column.
	shardNumber = 0
	// shardAlias is its name in a schema, which keeps clear of the names that "where:" may use.
	shardAlias = "cdcd shard"
)

// Merged reports whether the history is written by shards.
func (h *History) Merged() bool { return h.Schema != nil && h.Schema.Options.Merged() }

// NewMerged returns a merged history with its first shard's definition, as Variant 0.
func NewMerged(id int, schema *change.Schema, period change.Period) (History, error) {
	h, err := New(id, schema, period)
	if err != nil {
		return History{}, err
	}
	numbers, key := h.numbers(positions(len(schema.Columns))), h.numbers(schema.Key)
	name := schema.Options.Names.Shard
	h.Columns = slices.Insert(h.Columns, 0, Column{Number: shardNumber, Name: name, Type: change.Text, Source: shardAlias})
	h.addVariant(schema, numbers)
	h.unite(schema.Options, key)
	return h, nil
}

// addVariant returns the index of a variant, which it enters if it is new.
func (h *History) addVariant(schema *change.Schema, numbers []int) int {
	variant := Variant{Schema: new(*schema), Numbers: numbers}
	variant.Schema.Lineage = ""
	for i, known := range slices.Backward(h.Variants) {
		if slices.Equal(known.Numbers, numbers) && known.Schema.Equal(variant.Schema) {
			return i
		}
	}
	h.Variants = append(h.Variants, variant)
	return len(h.Variants) - 1
}

// OwnKey returns the key as the source has it, which is without the shard.
func (h *History) OwnKey() []int {
	if h.Merged() {
		return h.Schema.Key[:len(h.Schema.Key)-1]
	}
	return h.Schema.Key
}

// sourceKey returns the numbers of its columns.
func (h *History) sourceKey() []int { return h.numbers(h.OwnKey()) }

// unite makes the history's schema the union of its variants. Each column is as wide as any of them needs.
func (h *History) unite(options change.Options, key []int) {
	union := &change.Schema{Options: options}
	var numbers []int
	h.Live = nil
	for j, column := range h.Columns {
		if column.Number == shardNumber || column.Retired && !slices.Contains(key, column.Number) {
			continue
		}
		united := change.Column{ID: column.Number, Name: column.Source, Type: column.Type}
		for own := range h.sourcesOf(column.Number) {
			if own.Type.Holds(united.Type) {
				united.Type = own.Type
			}
			united.Ignored, united.Caseless = own.Ignored, united.Caseless || own.Caseless
			for _, alias := range append([]string{own.Name}, own.Aliases...) {
				taken := slices.ContainsFunc(h.Columns, func(c Column) bool { return c.Source == alias })
				if options.Where != "" && !taken && !slices.Contains(united.Aliases, alias) {
					united.Aliases = append(united.Aliases, alias)
				}
			}
		}
		union.Columns, numbers, h.Live = append(union.Columns, united), append(numbers, column.Number), append(h.Live, j)
	}
	for _, variant := range h.Variants {
		for _, columns := range variant.Schema.References {
			indexes := indexesIn(numbers, pick(variant.Numbers, columns))
			known := slices.ContainsFunc(union.References, func(other []int) bool { return slices.Equal(other, indexes) })
			if indexes != nil && !known {
				union.References = append(union.References, indexes)
			}
		}
	}
	union.Key = indexesIn(numbers, key)
	h.Schema = union
	h.addShardColumn()
}

// sourcesOf yields each source column that a history column has held, the earliest first.
func (h *History) sourcesOf(number int) iter.Seq[change.Column] {
	return func(yield func(change.Column) bool) {
		for _, variant := range h.Variants {
			if i := slices.Index(variant.Numbers, number); i >= 0 && !yield(variant.Schema.Columns[i]) {
				return
			}
		}
	}
}

// addShardColumn puts the shard behind the columns of the history's own copy of a schema, and at the end of its keys.
func (h *History) addShardColumn() {
	schema, at := h.Schema, len(h.Schema.Columns)
	schema.Columns = append(slices.Clip(schema.Columns), change.Column{Name: shardAlias, Type: change.Text})
	schema.Key = append(slices.Clip(schema.Key), at)
	schema.References = slices.Clone(schema.References)
	for n, columns := range schema.References {
		schema.References[n] = append(slices.Clip(columns), at)
	}
	h.Live = append(h.Live, findColumn(h.Columns, shardNumber))
}

// View returns the history as the shards of one variant write it: with their columns, then the shard, and with every
// other column retired. Ignored holds more of their columns, by index, that open no version.
func (h *History) View(variant int, ignored []int) History {
	view, own := h.Clone(), h.Variants[variant]
	view.Schema, view.Live = new(*own.Schema), nil
	view.Schema.Columns = slices.Clone(own.Schema.Columns)
	for _, i := range ignored {
		view.Schema.Columns[i].Ignored = true
	}
	for j, column := range view.Columns {
		view.Columns[j].Retired = column.Number != shardNumber && !slices.Contains(own.Numbers, column.Number)
	}
	for _, number := range own.Numbers {
		view.Live = append(view.Live, findColumn(view.Columns, number))
	}
	if !h.Appends() { // the history's order, which its index and its surrogate keys have
		view.Schema.Key = indexesIn(own.Numbers, h.sourceKey())
	}
	view.addShardColumn()
	return view
}

// Has reports whether the history still has all the columns of a variant. One in current mode drops those that only
// shards which are gone had.
func (h *History) Has(variant int) bool {
	isGone := func(number int) bool { return findColumn(h.Columns, number) < 0 }
	return !slices.ContainsFunc(h.Variants[variant].Numbers, isGone)
}

// ShardIndex returns where the schema of a merged history has the shard.
func (h *History) ShardIndex() int { return len(h.Schema.Columns) - 1 }

// RawKeys returns the renamings that take the keys of raw_values from a View's own names to the history's.
func (h *History) RawKeys() (renamings []Renaming) {
	if !h.Merged() {
		return nil
	}
	for i, own := range h.Schema.Columns {
		if column := h.LiveColumn(i); column.Source != own.Name {
			renamings = append(renamings, Renaming{column.Number, own.Name, column.Source})
		}
	}
	return renamings
}

// NoteShardBegins enters the period of a shard's first content, and reports whether that changes the history. One of
// the history's first load may come later than another, and yet be as of an earlier time.
func (h *History) NoteShardBegins(period change.Period, founding bool) bool {
	switch day := h.Date(period); {
	case !h.Loaded || day < h.LiveFrom:
		h.NoteLoad(period)
	case founding && day == h.LiveFrom && h.hasMoments() && period > h.LoadedIn:
		h.LoadedIn = period
	default:
		return false
	}
	return true
}

// pick returns the items at some indexes.
func pick(items, indexes []int) (picked []int) {
	for _, i := range indexes {
		picked = append(picked, items[i])
	}
	return picked
}

// indexesIn is the inverse of pick. It returns nil if one is not there.
func indexesIn(items, sought []int) (indexes []int) {
	for _, item := range sought {
		i := slices.Index(items, item)
		if i < 0 {
			return nil
		}
		indexes = append(indexes, i)
	}
	return indexes
}

// SpanColumns returns the history's columns that a variant has, each with the variant's name for it as its Source.
func (h *History) SpanColumns(variant int) (columns []Column) {
	own := h.Variants[variant]
	for i, number := range own.Numbers {
		column := Column{Number: number}
		if j := findColumn(h.Columns, number); j >= 0 {
			column.Name = h.Columns[j].Name
		}
		column.Source = own.Schema.Columns[i].Name
		columns = append(columns, column)
	}
	return columns
}
