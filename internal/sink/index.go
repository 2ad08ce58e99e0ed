package sink

import (
	"fmt"
	"slices"

	"cdcd/internal/change"
)

// numbers returns the lasting numbers of some of the shape's columns.
func (t *table) numbers(columns []int) (numbers []int) {
	for _, i := range columns {
		numbers = append(numbers, t.live(i).Number)
	}
	return numbers
}

func (t *table) indexName(n int) string { return fmt.Sprintf("cdcd_t%d_%d", t.id, n) }

// indexSQL creates the nth index of the open versions on a table, with a suffix to its name.
func (t *table) indexSQL(n int, suffix, on string) string {
	return fmt.Sprintf("CREATE %s INDEX %s%s ON %s (%s)", map[bool]string{true: "UNIQUE"}[n == 0], t.indexName(n), suffix, on,
		each(t.Indexes[n], ", ", func(number int) string {
			return identifier(t.Columns[slices.IndexFunc(t.Columns, func(c column) bool { return c.Number == number })].Name)
		}))
}

// dropIndexes removes the indexes of the open versions from the nth on.
func (t *table) dropIndexes(n int) {
	schema := map[bool]string{true: "cdcd", false: fit(t.Shape.Options.Schema, "")}[t.mode() == change.History]
	for i := n; i < len(t.Indexes); i++ {
		t.queue("DROP INDEX IF EXISTS " + identifier(schema, t.indexName(i)))
	}
	t.Indexes, t.unsaved = t.Indexes[:min(n, len(t.Indexes))], true
}

// keyed reports whether the open versions are indexed on the shape's key.
func (t *table) keyed() bool {
	return len(t.Indexes) > 0 && slices.Equal(t.Indexes[0], t.numbers(t.Shape.Key))
}

// ensureIndexes indexes the open versions on the key, and on what cascades look them up by.
func (t *table) ensureIndexes() {
	if t.mode() == change.Append {
		return
	}
	wanted := [][]int{t.Shape.Key}
	for _, columns := range t.Shape.References {
		if !slices.ContainsFunc(wanted, func(w []int) bool { return len(w) >= len(columns) && slices.Equal(w[:len(columns)], columns) }) {
			wanted = append(wanted, columns)
		}
	}
	for n, columns := range wanted {
		if n < len(t.Indexes) && slices.Equal(t.Indexes[n], t.numbers(columns)) {
			continue
		}
		t.dropIndexes(n)
		t.Indexes = append(t.Indexes, t.numbers(columns))
		t.queue(t.indexSQL(n, "", t.sql("{open}")))
		for _, month := range t.Months {
			if n == 0 {
				t.indexMonth(month)
			}
		}
	}
	if len(t.Indexes) > len(wanted) {
		t.dropIndexes(len(wanted))
	}
}
