package e2e

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"cdcd/internal/testbed"
)

// judgeUnion holds the _as_of function of a merged history against its shards, which are the tables with a prefix.
// judge has compared each shard's versions, so what is left is that it has no others, and that a shard shows nothing
// in a column that it lacked.
func (b *bed) judgeUnion(history, prefix string) {
	b.Helper()
	own := []string{"shard", "valid_from", "valid_to", "is_current", "raw_values", "sk"}
	want := map[string]int{}
	for _, source := range b.all() {
		for _, d := range append(slices.Clone(source.days), source.snapshot()) {
			for name, t := range d.tables {
				if strings.HasPrefix(name, prefix) {
					want[d.date] += len(t.rows)
				}
			}
		}
	}
	for date, rows := range want {
		ofDay := fmt.Sprintf("history_table = '%s' AND '%s'", history, date)
		if b.query("SELECT count(*) FROM cdcd.gaps WHERE "+ofDay+" BETWEEN first_day AND last_day") != "0" {
			continue
		}
		asOf := fmt.Sprintf("%s_as_of('%s')", strings.TrimSuffix(history, "_his"), date)
		b.expect("SELECT count(*) FROM "+asOf, fmt.Sprint(rows))
		shown := must(testbed.Query(b.sink, "SELECT DISTINCT shard, key FROM "+asOf+" h, jsonb_each_text(to_jsonb(h)) "+
			"WHERE value IS NOT NULL EXCEPT SELECT shard, column_name FROM cdcd.columns "+
			"WHERE "+ofDay+" BETWEEN valid_from AND valid_to - 1"))
		for _, found := range shown.Strings() {
			require.Contains(b, own, found[1], "%s shows a column on %s that it did not have", found[0], date)
		}
	}
}
