package chain

import "slices"

// index lists columns by number, and those of them that it has in lower case.
type index struct{ columns, caseless []int }

// servedBy reports whether another index begins with this one's columns, in the same form.
func (i index) servedBy(other index) bool {
	if len(other.columns) < len(i.columns) || !slices.Equal(other.columns[:len(i.columns)], i.columns) {
		return false
	}
	return !slices.ContainsFunc(i.columns, func(number int) bool {
		return slices.Contains(i.caseless, number) != slices.Contains(other.caseless, number)
	})
}

// wantedIndexes lists what the open versions are looked up by: the key, any shard, and the foreign keys that cascade.
func wantedIndexes(h *History) []index {
	if h.Appends() {
		return nil
	}
	wanted := []index{{columns: h.numbers(h.Schema.Key)}}
	if h.Merged() {
		wanted = append(wanted, index{columns: []int{shardNumber}})
	}
	for _, columns := range h.Schema.References {
		caseless := slices.DeleteFunc(slices.Clone(columns), func(i int) bool { return !h.Schema.Columns[i].Caseless })
		needed := index{columns: h.numbers(columns), caseless: h.numbers(caseless)}
		if !slices.ContainsFunc(wanted, needed.servedBy) {
			wanted = append(wanted, needed)
		}
	}
	return wanted
}

// IndexedOnKey reports whether the open versions are indexed on the key of the present schema.
func (h *History) IndexedOnKey() bool {
	return len(h.Indexes) > 0 && slices.Equal(h.Indexes[0], h.numbers(h.Schema.Key))
}

// Reindexing says how the indexes on the open versions change: the first Kept stay, and those up to Had go.
type Reindexing struct{ Kept, Had int }

// Reindex gives the history the indexes that its schema needs.
func (h *History) Reindex() Reindexing { return setIndexes(h, wantedIndexes(h)) }

// Unindex leaves the open versions without any index.
func (h *History) Unindex() Reindexing { return setIndexes(h, nil) }

func setIndexes(h *History, wanted []index) Reindexing {
	r := Reindexing{Had: len(h.Indexes)}
	for n := range min(len(wanted), r.Had) {
		if !slices.Equal(h.Indexes[n], wanted[n].columns) || !slices.Equal(h.Caseless[n], wanted[n].caseless) {
			break
		}
		r.Kept++
	}
	h.Indexes, h.Caseless = nil, map[int][]int{}
	for n, w := range wanted {
		h.Indexes = append(h.Indexes, w.columns)
		if w.caseless != nil {
			h.Caseless[n] = w.caseless
		}
	}
	return r
}
